#include "base/text.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/c_locale.h"
#include "base/sizes.h"

static bool reserve(text *self, size_t extra) {
    if (self->length + extra <= self->capacity)
        return true;
    size_t capacity = 2 * (self->length + extra);
    char *data = realloc(self->data, capacity);
    if (!data)
        return false;
    self->data = data;
    self->capacity = capacity;
    return true;
}

void text_add(text *self, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = c_vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    self->failed = self->failed || length < 0 || !reserve(self, (size_t)length + 1);
    if (self->failed)
        return;
    va_start(arguments, format);
    c_vsnprintf(self->data + self->length, (size_t)length + 1, format, arguments);
    va_end(arguments);
    self->length += (size_t)length;
}

void text_add_bytes(text *self, const void *data, size_t bytes) {
    self->failed = self->failed || !reserve(self, bytes + 1);
    if (self->failed)
        return;
    if (bytes > 0)
        memcpy(self->data + self->length, data, bytes);
    self->length += bytes;
    self->data[self->length] = '\0';
}

const char *text_string(const text *self) {
    return self->data ? self->data : "";
}

void text_free(text *self) {
    free(self->data);
    *self = (text){0};
}

void string_append(char *string, size_t capacity, const char *format, ...) {
    size_t length = strlen(string);
    va_list arguments;
    va_start(arguments, format);
    c_vsnprintf(string + length, capacity - length, format, arguments);
    va_end(arguments);
}

void string_append_item(char *string, size_t capacity, const char *item) {
    string_append(string, capacity, "%s%s", *string ? ", " : "", item);
}

size_t byte_order_mark_bytes(const void *data, size_t bytes) {
    return bytes >= 3 && memcmp(data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

words bytes_in_words(double bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    int unit = 0;
    for (; bytes >= 1024 && unit + 1 < COUNT_OF(units); unit++)
        bytes /= 1024;
    words result = {""};
    string_append(result.string, sizeof result.string, "%.*f %s", unit ? 1 : 0, bytes, units[unit]);
    return result;
}

words figure_in_words(double value) {
    int decimals = 0;
    double scaled = value;
    for (; scaled > 0 && scaled < 100 && decimals < 9; decimals++)
        scaled *= 10;
    words result = {""};
    string_append(result.string, sizeof result.string, "%.*f", decimals, value);
    return result;
}
