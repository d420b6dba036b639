// NFC and its relatives. utf8proc has the tables, and does the decomposing and composing. Its
// sorting of combining marks takes quadratic time, so that step is done here.
#include <stdlib.h>
#include <utf8proc.h>

#include "model/text/unicode.h"

enum {
    MOST_PARTS = 32, // of one character; the longest has 18
    HANGUL_BASE_OF_TRAILS = 0x11a7,
};

static int combining_class(int32_t code) {
    return utf8proc_get_property(code)->combining_class;
}

static int compare_keys(const void *a, const void *b) {
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

// By class, and otherwise in the order they have.
static bool sort_marks(int32_t *marks, size_t count) {
    uint64_t *keys = malloc(count * sizeof *keys);
    if (!keys)
        return false;
    for (size_t i = 0; i < count; i++)
        keys[i] =
            (uint64_t)combining_class(marks[i]) << 56 | (uint64_t)i << 21 | (uint64_t)marks[i];
    qsort(keys, count, sizeof *keys, compare_keys);
    for (size_t i = 0; i < count; i++)
        marks[i] = (int32_t)(keys[i] & 0x1fffff);
    free(keys);
    return true;
}

static bool sort_each_run_of_marks(int32_t *codes, size_t count) {
    for (size_t start = 0, end = 0; start < count; start = ++end) {
        while (end < count && combining_class(codes[end]) != 0)
            end++;
        if (end - start > 1 && !sort_marks(codes + start, end - start))
            return false;
    }
    return true;
}

// Older versions of utf8proc take U+11A7 for a trailing consonant, and lose it in the syllable
// before. Nothing composes with it, so the text is composed in parts that begin there.
static void add_codes(text *out, int32_t *codes, size_t count, utf8proc_option_t options) {
    for (size_t start = 0, end = 1; start < count; start = end++) {
        while (end < count && codes[end] != HANGUL_BASE_OF_TRAILS)
            end++;
        ptrdiff_t left = utf8proc_normalize_utf32(codes + start, (ptrdiff_t)(end - start), options);
        for (ptrdiff_t i = 0; i < left; i++)
            utf8_add(out, codes[start + (size_t)i]);
    }
}

void unicode_add_normalized(text *out, span string, bool compatible, bool composed) {
    utf8proc_option_t options = UTF8PROC_STABLE | (compatible ? UTF8PROC_COMPAT : 0) |
                                (composed ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE);
    text decomposed = {0};
    while (string.length > 0) {
        character next = utf8_first(string);
        int32_t parts[MOST_PARTS];
        ptrdiff_t count = utf8proc_decompose_char(next.code, parts, MOST_PARTS, options, NULL);
        if (count > 0 && count <= MOST_PARTS)
            text_add_bytes(&decomposed, parts, (size_t)count * sizeof *parts);
        string = span_from(string, next.length);
    }
    int32_t *codes = (int32_t *)decomposed.data;
    size_t count = decomposed.length / sizeof *codes;
    if (!decomposed.failed && sort_each_run_of_marks(codes, count))
        add_codes(out, codes, count, options);
    else
        out->failed = true;
    text_free(&decomposed);
}
