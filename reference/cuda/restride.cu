// Copy a matrix of items between any two layouts, a byte to a thread. Strides are in bytes.
extern "C" __global__ void restride(const unsigned char* source, long long source_row, long long source_column,
                                    unsigned char* target, long long target_row, long long target_column,
                                    long long columns, long long item, long long bytes) {
    const long long index = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= bytes) return;
    const long long row = index / item / columns, column = index / item % columns, byte = index % item;
    target[row * target_row + column * target_column + byte] = source[row * source_row + column * source_column + byte];
}
