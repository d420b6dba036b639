#include "files/gguf_metadata.h"

#include <inttypes.h>
#include <string.h>

#include "base/sizes.h"
#include "files/catalog.h"

enum { MAX_NESTING = 8 }; // of arrays; it bounds the recursion

// Exact for numbers. For a string or an array, the bytes of an empty one.
static const uint64_t least_bytes[] = {
    [GGUF_U8] = 1,  [GGUF_I8] = 1,  [GGUF_U16] = 2,  [GGUF_I16] = 2,    [GGUF_U32] = 4,
    [GGUF_I32] = 4, [GGUF_F32] = 4, [GGUF_BOOL] = 1, [GGUF_STRING] = 8, [GGUF_ARRAY] = 12,
    [GGUF_U64] = 8, [GGUF_I64] = 8, [GGUF_F64] = 8,
};

gguf_string gguf_read_string(cursor *in) {
    uint64_t length = cursor_integer(in, 8);
    return (gguf_string){(const char *)cursor_take(in, length), length};
}

bool gguf_string_is(gguf_string string, const char *expected) {
    return string.length == strlen(expected) && memcmp(string.data, expected, string.length) == 0;
}

static assay_status skip_values(cursor *in, uint64_t type, uint64_t count, int nesting,
                                assay_error *error) {
    if (type >= COUNT_OF(least_bytes))
        return FAIL_BAD_FILE(error, "%" PRIu64 " is not a type of value", type);
    if (nesting > MAX_NESTING)
        return FAIL_BAD_FILE(error, "arrays are nested more than %d deep", MAX_NESTING);
    if (count > in->left / least_bytes[type]) {
        in->overran = true;
    } else if (type == GGUF_STRING) {
        for (uint64_t i = 0; i < count && !in->overran; i++)
            gguf_read_string(in);
    } else if (type == GGUF_ARRAY) {
        for (uint64_t i = 0; i < count; i++) {
            uint64_t element_type = cursor_integer(in, 4);
            TRY(skip_values(in, element_type, cursor_integer(in, 8), nesting + 1, error));
        }
    } else {
        cursor_take(in, count * least_bytes[type]);
    }
    return in->overran ? FAIL_BAD_FILE(error, "the file is cut short") : ASSAY_OK;
}

assay_status gguf_read_item(cursor *in, gguf_item *item, assay_error *error) {
    gguf_string key = gguf_read_string(in);
    uint64_t type = cursor_integer(in, 4);
    cursor start = *in;
    TRY(skip_values(in, type, 1, 0, error));
    *item = (gguf_item){key, (gguf_value_type)type, {start.next, start.left - in->left}};
    return ASSAY_OK;
}
