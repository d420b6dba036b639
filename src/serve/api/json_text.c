#include "serve/api/json_text.h"

#include <jansson.h>
#include <string.h>

static int append(const char *data, size_t bytes, void *out) {
    text_add_bytes(out, data, bytes);
    return 0;
}

static json_t *with_bytes_shown(const char *data, size_t bytes) {
    text shown = {0};
    for (size_t i = 0; i < bytes; i++)
        if ((uint8_t)data[i] < 0x80)
            text_add_bytes(&shown, data + i, 1);
        else
            text_add(&shown, "\\x%02x", (uint8_t)data[i]);
    json_t *string = shown.failed ? NULL : json_stringn(text_string(&shown), shown.length);
    text_free(&shown);
    return string;
}

// Python's splitlines, with which some clients read a stream, breaks at these too.
static bool has_rare_line_end(const char *data, size_t bytes) {
    return memmem(data, bytes, "\xc2\x85", 2) || memmem(data, bytes, "\xe2\x80\xa8", 3) ||
           memmem(data, bytes, "\xe2\x80\xa9", 3);
}

void json_text_add_bytes(text *out, const char *data, size_t bytes) {
    json_t *string = json_stringn(data, bytes);
    string = string ? string : with_bytes_shown(data, bytes);
    size_t flags = JSON_ENCODE_ANY | (has_rare_line_end(data, bytes) ? JSON_ENSURE_ASCII : 0);
    if (json_dump_callback(string, append, out, flags) != 0)
        out->failed = true;
    json_decref(string);
}

void json_text_add_string(text *out, const char *string) {
    json_text_add_bytes(out, string, strlen(string));
}

void json_text_add_logprob(text *out, float logprob) {
    text_add(out, "%.9g", logprob > -9999 ? (double)logprob : -9999);
}

void json_text_separate(text *items) {
    if (items->length > 0)
        text_add_bytes(items, ",", 1);
}

void json_text_move(text *out, text *from) {
    text_add_bytes(out, from->data, from->length);
    out->failed |= from->failed;
    from->length = 0;
}
