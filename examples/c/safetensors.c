/* Writing safetensors. Names, shapes and metadata are JSON in the index and in the header, so they are copied. */
#include "kernels.h"

enum { MAX_HEADER_BYTES = 100000000, WIDEST = 8 };

typedef struct {
    const char *key, *data;
    size_t size, width;
} Tensor;

/* The bytes of an element, or 0 for a dtype that this writer lacks. */
static size_t width_of(const char *dtype) {
    static const char *const dtypes[WIDEST + 1] = {
        [1] = " BOOL U8 I8 ", [2] = " U16 I16 F16 BF16 ", [4] = " U32 I32 F32 ", [8] = " U64 I64 F64 "};
    char word[32];
    snprintf(word, sizeof word, " %s ", dtype);
    for (size_t width = 1; width <= WIDEST; width *= 2)
        if (strstr(dtypes[width], word)) return width;
    return 0;
}

/* So that each tensor is aligned for its type. */
static int widest_first(const void *one, const void *other) {
    const Tensor *a = one, *b = other;
    return a->width != b->width ? (int)b->width - (int)a->width : (a->key > b->key) - (a->key < b->key);
}

static void copy(FILE *header, const char *before, const char *value) {
    fputs(before, header);
    fwrite(value, 1, json_end(value) - value, header);
}

static void describe(FILE *header, const char *metadata, const Tensor *tensors, size_t count) {
    fputc('{', header);
    if (metadata) copy(header, "\"__metadata__\":", metadata);
    for (size_t i = 0, offset = 0; i < count; offset += tensors[i++].size) {
        const char *entry = json_value(tensors[i].key);
        copy(header, i || metadata ? "," : "", tensors[i].key);
        copy(header, ":{\"dtype\":", json_member(entry, "dtype"));
        copy(header, ",\"shape\":", json_member(entry, "shape"));
        fprintf(header, ",\"data_offsets\":[%zu,%zu]}", offset, offset + tensors[i].size);
    }
    fputc('}', header);
    while (ftell(header) % WIDEST) fputc(' ', header);
}

static int write_model(const char *header, uint64_t length, const Tensor *tensors, size_t count) {
    FILE *out = length <= MAX_HEADER_BYTES ? fopen(argument("out"), "wb") : NULL;
    if (!out) return REFUSED;
    fwrite(&length, sizeof length, 1, out);
    fwrite(header, 1, length, out);
    for (size_t i = 0; i < count; i++) fwrite(tensors[i].data, 1, tensors[i].size, out);
    int has_failed = ferror(out);
    return fclose(out) || has_failed ? REFUSED : ACCEPTED;
}

static const char *read_input(const char *name, size_t *size) {
    const char *folder = argument("file");
    char *path = allocate(strlen(folder) + strlen(name) + 2);
    sprintf(path, "%s/%s", folder, name);
    return read_file(path, size);
}

int save_safetensors(void) {
    size_t size, count = 0;
    const char *index = read_input("index.json", &size), *entries = json_member(index, "tensors");
    if (json_member(entries, "__metadata__")) return REFUSED;
    for (const char *key = json_first_key(entries); key; key = json_next_key(key)) count++;
    Tensor *tensors = allocate(count * sizeof *tensors), *tensor = tensors;
    for (const char *key = json_first_key(entries); key; key = json_next_key(key), tensor++) {
        *tensor = (Tensor){.key = key, .width = width_of(json_text(json_member(json_value(key), "dtype")))};
        if (!tensor->width) return UNSUPPORTED;
        tensor->data = read_input(json_text(json_member(json_value(key), "file")), &tensor->size);
    }

    start_clock();
    qsort(tensors, count, sizeof *tensors, widest_first);
    char *header;
    FILE *stream = open_memstream(&header, &size);
    describe(stream, json_member(index, "metadata"), tensors, count);
    fclose(stream);
    int code = write_model(header, size, tensors, count);
    free(header);
    stop_clock();
    return code;
}
