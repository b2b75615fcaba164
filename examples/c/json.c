/* Just enough JSON for what tensorproof writes. It is no parser for files from elsewhere. */
#include "kernels.h"

static const char *past(const char *text, const char *characters) { return text + strspn(text, characters); }

const char *json_end(const char *value) {
    if (*value == '"') {
        for (value++; *value != '"'; value++) value += *value == '\\';
        return value + 1;
    }
    if (*value != '{' && *value != '[') return value + strcspn(value, ",]} \n");
    for (value++; !strchr("]}", *(value = past(value, ",: ")));) value = json_end(value);
    return value + 1;
}

/* These two give NULL after the last key. */
const char *json_first_key(const char *object) {
    const char *key = past(object + 1, " ");
    return *key == '"' ? key : NULL;
}

const char *json_next_key(const char *key) {
    key = past(json_end(json_value(key)), ", ");
    return *key == '"' ? key : NULL;
}

const char *json_value(const char *key) { return past(json_end(key), ": "); }

const char *json_member(const char *object, const char *name) {
    size_t length = strlen(name);
    for (const char *key = json_first_key(object); key; key = json_next_key(key))
        if (!strncmp(key + 1, name, length) && key[length + 1] == '"') return json_value(key);
    return NULL;
}

static char *put_utf8(char *end, unsigned code) {
    if (code >= 0x800) *end++ = 0xE0 | code >> 12;
    if (code >= 0x80) *end++ = code >= 0x800 ? 0x80 | (code >> 6 & 63) : 0xC0 | code >> 6;
    *end++ = code >= 0x80 ? 0x80 | (code & 63) : code;
    return end;
}

/* A string without its quotes and escapes, or any other value as it is written. */
char *json_text(const char *value) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    int is_string = *value == '"';
    const char *last = json_end(value) - is_string;
    char *text = allocate(last - value + 1), *end = text;
    for (value += is_string; value < last; value++) {
        unsigned code;
        if (*value != '\\') *end++ = *value;
        else if (*++value != 'u') *end++ = meanings[strchr(letters, *value) - letters];
        else if (sscanf(value + 1, "%4x", &code)) end = put_utf8(end, code), value += 4;
    }
    *end = 0;
    return text;
}
