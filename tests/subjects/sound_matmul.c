/* A sound matrix product as a program, for Q4_0, Q8_0 and ct-unpacked-int8. It sums in double.
 *
 *     gcc -O2 -o sound_matmul sound_matmul.c -lm
 *
 * sound_matmul.toml has its arguments. It needs a little-endian host.
 */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { REFUSED = 1, UNSUPPORTED = 3 };

static void stop(int code, const char *why) {
    fprintf(stderr, "%s\n", why);
    exit(code);
}

static int starts(const char *text, const char *start) { return !strncmp(text, start, strlen(start)); }

/* With a zero byte after it, so that a header can be searched. */
static uint8_t *read_file(const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file) stop(REFUSED, "no such file");
    fseek(file, 0, SEEK_END);
    size_t size = ftell(file);
    rewind(file);
    uint8_t *data = calloc(size + 1, 1);
    if (!data || fread(data, 1, size, file) != size) stop(REFUSED, "cannot read a file");
    fclose(file);
    return data;
}

static double float_at(const char *dtype, const uint8_t *data, size_t index) {
    float value;
    if (starts(dtype, "F32")) {
        memcpy(&value, data + 4 * index, 4);
        return value;
    }
    uint32_t bits = data[2 * index] | data[2 * index + 1] << 8;
    if (starts(dtype, "BF16")) {
        bits <<= 16;
        memcpy(&value, &bits, 4);
        return value;
    }
    if (!starts(dtype, "F16")) stop(UNSUPPORTED, "no such float type");
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    if (exponent == 31) value = fraction ? NAN : INFINITY;
    else value = exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
    return bits >> 15 ? -value : value;
}

static void decode_blocks(int is_q4_0, const uint8_t *data, size_t count, double *weights) {
    for (size_t i = 0; i < count; i++) {
        const uint8_t *block = data + i / 32 * (is_q4_0 ? 18 : 34);
        int code = is_q4_0 ? (block[2 + i % 16] >> i % 32 / 16 * 4 & 15) - 8 : (int8_t)block[2 + i % 32];
        weights[i] = code * float_at("F16", block, 0);
    }
}

static const char *after(const char *text, const char *key) {
    const char *found = strstr(text, key);
    if (!found) stop(REFUSED, key);
    return found + strlen(key);
}

/* No JSON parser: it knows only headers without spaces. */
static const uint8_t *tensor(const uint8_t *file, const char *key, size_t *size) {
    uint64_t header;
    size_t begin, end;
    memcpy(&header, file, 8);
    if (sscanf(after(after((char *)file + 8, key), "\"data_offsets\":"), "[%zu,%zu]", &begin, &end) != 2)
        stop(REFUSED, key);
    *size = end - begin;
    return file + 8 + header + begin;
}

static void decode_layer(const uint8_t *file, size_t rows, size_t columns, double *weights) {
    const char *header = (char *)file + 8, *dtype = after(after(header, "\"weight_scale\":"), "\"dtype\":\"");
    if (strstr(header, "\"weight_zero_point\":")) stop(UNSUPPORTED, "no zero points");
    size_t size;
    const int8_t *codes = (const int8_t *)tensor(file, "\"weight\":", &size);
    const uint8_t *scales = tensor(file, "\"weight_scale\":", &size);
    if (size != rows * (starts(dtype, "F32") ? 4 : 2)) stop(UNSUPPORTED, "only a scale for each row");
    for (size_t i = 0; i < rows * columns; i++)
        weights[i] = (float)(codes[i] * float_at(dtype, scales, i / columns));
}

int main(int count, char **words) {
    if (count != 11) stop(REFUSED, "usage: DTYPE FILE STACK ROWS COLUMNS INPUT X BATCH EXPERTS OUT");
    const char *dtype = words[1], *input = words[6];
    size_t stack = atol(words[3]), rows = atol(words[4]), columns = atol(words[5]), batch = atol(words[8]);
    const uint8_t *file = read_file(words[2]), *x = read_file(words[7]);
    const int32_t *experts = (const int32_t *)read_file(words[9]);

    double *weights = calloc(stack * rows * columns + 1, sizeof(double));
    double *row = calloc(columns + 1, sizeof(double));
    if (!strcmp(dtype, "ct-unpacked-int8")) decode_layer(file, stack * rows, columns, weights);
    else if (strcmp(dtype, "Q4_0") && strcmp(dtype, "Q8_0")) stop(UNSUPPORTED, dtype);
    else decode_blocks(!strcmp(dtype, "Q4_0"), file, stack * rows * columns, weights);

    FILE *out = fopen(words[10], "wb");
    if (!out) stop(REFUSED, "cannot write the result");
    for (size_t m = 0; m < batch; m++) {
        if ((size_t)experts[m] >= stack) stop(REFUSED, "no such expert");
        for (size_t k = 0; k < columns; k++) row[k] = float_at(input, x, m * columns + k);
        for (size_t n = 0; n < rows; n++) {
            double sum = 0;
            for (size_t k = 0; k < columns; k++)
                sum += row[k] * weights[(experts[m] * rows + n) * columns + k];
            float y = sum;
            fwrite(&y, 4, 1, out);
        }
    }
    return fclose(out) ? REFUSED : 0;
}
