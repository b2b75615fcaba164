// The one loop of all the decoders. Most of the traffic is output, so the work is divided by output:
// each thread makes 16 bytes at a time, and neighbouring threads make neighbouring bytes.
// source.py declares THREADS and STORES.

struct alignas(16) Vector {
    u32 words[4];
};

struct ToF32 {
    typedef u32 Item;
    static DEVICE Item item(float value) { return __float_as_uint(value); }
};

struct ToF16 {
    typedef u16 Item;
    static DEVICE Item item(float value) { return to_f16(value); }
    static DEVICE u32 pair(float low, float high) { return f16_pair(low, high); }
};

struct ToBF16 {
    typedef u16 Item;
    static DEVICE Item item(float value) { return to_bf16(value); }
    static DEVICE u32 pair(float low, float high) { return bf16_pair(low, high); }
};

// The vector with this index. A vector lies in one block, or in two of a small float.
template <class Block, class To> DEVICE Vector vector_at(const u8* data, u32 index) {
    constexpr u32 width = 16 / sizeof(typename To::Item), elements = Block::ELEMENTS;
    constexpr u32 in_block = elements > width ? elements / width : 1, blocks = elements < width ? 2 : 1;
    const Block block{data + index / in_block * blocks * Block::BYTES};
    const u32 e = index % in_block * width;
    const Quad a = decode(block, e);
    if constexpr (width == 4) {
        return {{To::item(a.at[0]), To::item(a.at[1]), To::item(a.at[2]), To::item(a.at[3])}};
    } else {
        const Quad b = blocks == 2 ? decode(Block{block.at + Block::BYTES}, 0) : decode(block, e + 4);
        return {{To::pair(a.at[0], a.at[1]), To::pair(a.at[2], a.at[3]), To::pair(b.at[0], b.at[1]),
                 To::pair(b.at[2], b.at[3])}};
    }
}

// A thread block fills one tile of the output. Only the tile's start needs 64 bits.
template <class Block, class To> DEVICE void decode_tile(const u8* data, Vector* out, u64 count) {
    constexpr u32 width = 16 / sizeof(typename To::Item), tile = THREADS * STORES * width;
    const u64 left = count - (u64)blockIdx.x * tile;
    data += (u64)blockIdx.x * (tile / Block::ELEMENTS * Block::BYTES);
    out += (u64)blockIdx.x * (THREADS * STORES);
    if (left >= tile) {
        // No branch and no store comes between the loads, so that all are in flight together. A thread's
        // vectors have the same place in their blocks, so its shifts and offsets are worked out once.
        constexpr u32 step = tile / STORES / Block::ELEMENTS * Block::BYTES;
        Vector vectors[STORES];
#pragma unroll
        for (u32 k = 0; k < STORES; ++k) vectors[k] = vector_at<Block, To>(data + k * step, threadIdx.x);
#pragma unroll
        for (u32 k = 0; k < STORES; ++k) out[k * THREADS + threadIdx.x] = vectors[k];
        return;
    }
    const u32 whole = (u32)left / width;
#pragma unroll 1
    for (u32 index = threadIdx.x; index < whole; index += THREADS) out[index] = vector_at<Block, To>(data, index);
    if constexpr (Block::ELEMENTS == 4) {
        const u32 element = whole * width + threadIdx.x;
        if (element < left) ((typename To::Item*)out)[element] = To::item(Block{data}.single(element));
    }
}
