/* What the files of this example share. It needs POSIX and a little-endian host. */
#define _POSIX_C_SOURCE 200809L
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ACCEPTED = 0, REFUSED = 1, UNSUPPORTED = 3 };

/* main.c. What these return lasts until the end of the call. Without memory or a file, they abort. */
void *allocate(size_t size);
char *read_file(const char *path, size_t *size);
const char *argument(const char *name);
/* The work between these two is what a server reports as its time. */
void start_clock(void);
void stop_clock(void);

/* json.c. A value is a pointer to its first character, in JSON that is known to be valid. */
const char *json_end(const char *value);
const char *json_first_key(const char *object);
const char *json_next_key(const char *key);
const char *json_value(const char *key);
const char *json_member(const char *object, const char *name);
char *json_text(const char *value);

/* The hooks, in blocks.c and safetensors.c. */
int dequantize(void);
int linear(void);
int save_safetensors(void);
