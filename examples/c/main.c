/* A decoder, a matrix product and a writer, as a program that tensorproof can judge.
 *
 *     kernels HOOK NAME=VALUE...
 *
 * Without the NAME=VALUE words it is a server, and reads them from a line of JSON for each call.
 */
#include "kernels.h"

#include <time.h>

static char **words, *line;
static void **blocks;
static size_t block_count;
static double seconds;

static void *or_abort(void *pointer, const char *what) {
    if (pointer) return pointer;
    perror(what);
    abort();
}

void *allocate(size_t size) {
    blocks = or_abort(realloc(blocks, (block_count + 1) * sizeof *blocks), "realloc");
    return blocks[block_count++] = or_abort(malloc(size ? size : 1), "malloc");
}

/* A zero byte follows the data. */
char *read_file(const char *path, size_t *size) {
    FILE *file = or_abort(fopen(path, "rb"), path);
    fseek(file, 0, SEEK_END);
    *size = ftell(file);
    rewind(file);
    char *data = allocate(*size + 1);
    data[fread(data, 1, *size, file)] = 0;
    fclose(file);
    return data;
}

const char *argument(const char *name) {
    const char *value = line ? json_member(line, name) : NULL;
    if (value) return json_text(value);
    size_t length = strlen(name);
    for (char **word = words; *word; word++)
        if (!strncmp(*word, name, length) && (*word)[length] == '=') return *word + length + 1;
    fprintf(stderr, "the command lacks {%s}\n", name);
    exit(2);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

void start_clock(void) { seconds = -now(); }
void stop_clock(void) { seconds += now(); }

static int call(const char *hook) {
    int code = UNSUPPORTED;
    if (!strcmp(hook, "dequantize")) code = dequantize();
    else if (!strcmp(hook, "linear")) code = linear();
    else if (!strcmp(hook, "save_safetensors")) code = save_safetensors();
    while (block_count) free(blocks[--block_count]);
    return code;
}

int main(int count, char **arguments) {
    words = arguments;
    if (count > 2) return call(words[1]);
    size_t capacity = 0;
    while (getline(&line, &capacity, stdin) > 0) {
        int code = call(argument("hook"));
        if (code == ACCEPTED) printf("tensorproof 0 %.9f\n", seconds);
        else printf("tensorproof %d\n", code);
        fflush(stdout);
    }
    return 0;
}
