/* Decoding Q4_0 and Q8_0, and multiplying by them. A block is an F16 scale and the codes of 32 weights. */
#include "kernels.h"

#include <math.h>

enum { BLOCK = 32, Q4_0_BYTES = 18, Q8_0_BYTES = 34 };

typedef struct {
    const uint8_t *data;
    size_t block_bytes, rows, columns;
} Weights;

static float half(const uint8_t *bytes) {
    int exponent = bytes[1] >> 2 & 31, fraction = (bytes[1] & 3) << 8 | bytes[0];
    float value = exponent ? ldexpf(1024 + fraction, exponent - 25) : ldexpf(fraction, -24);
    if (exponent == 31) value = fraction ? NAN : INFINITY;
    return bytes[1] >> 7 ? -value : value;
}

static void decode_row(Weights weights, size_t row, float *values) {
    const uint8_t *block = weights.data + row * (weights.columns / BLOCK) * weights.block_bytes;
    for (size_t start = 0; start < weights.columns; start += BLOCK, block += weights.block_bytes) {
        float scale = half(block);
        const uint8_t *codes = block + 2;
        for (int i = 0; i < BLOCK; i++) {
            int is_wide = weights.block_bytes == Q8_0_BYTES;
            int code = is_wide ? (int8_t)codes[i] : (codes[i % 16] >> i / 16 * 4 & 15) - 8;
            values[start + i] = code * scale;
        }
    }
}

static size_t count(const char *name) { return strtoull(argument(name), NULL, 10); }

/* Without data if the dtype is another. */
static Weights read_weights(void) {
    Weights weights = {.rows = count("rows"), .columns = count("columns")};
    size_t size;
    if (!strcmp(argument("dtype"), "Q4_0")) weights.block_bytes = Q4_0_BYTES;
    if (!strcmp(argument("dtype"), "Q8_0")) weights.block_bytes = Q8_0_BYTES;
    if (weights.block_bytes) weights.data = (uint8_t *)read_file(argument("file"), &size);
    return weights;
}

static int write_floats(const float *values, size_t length) {
    FILE *out = fopen(argument("out"), "wb");
    if (!out) return REFUSED;
    size_t written = fwrite(values, sizeof *values, length, out);
    return fclose(out) || written < length ? REFUSED : ACCEPTED;
}

int dequantize(void) {
    Weights weights = read_weights();
    if (!weights.data) return UNSUPPORTED;
    start_clock();
    float *values = allocate(weights.rows * weights.columns * sizeof *values);
    for (size_t row = 0; row < weights.rows; row++) decode_row(weights, row, values + row * weights.columns);
    stop_clock();
    return write_floats(values, weights.rows * weights.columns);
}

int linear(void) {
    Weights weights = read_weights();
    if (!weights.data) return UNSUPPORTED;
    size_t batch = count("batch"), size;
    const float *x = (float *)read_file(argument("x"), &size);
    start_clock();
    float *row = allocate(weights.columns * sizeof *row), *y = allocate(batch * weights.rows * sizeof *y);
    for (size_t n = 0; n < weights.rows; n++) {
        decode_row(weights, n, row);
        for (size_t m = 0; m < batch; m++) {
            float sum = 0;
            for (size_t k = 0; k < weights.columns; k++) sum += x[m * weights.columns + k] * row[k];
            y[m * weights.rows + n] = sum;
        }
    }
    stop_clock();
    return write_floats(y, batch * weights.rows);
}
