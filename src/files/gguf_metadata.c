#include "files/gguf_metadata.h"

#include <inttypes.h>
#include <string.h>

#include "base/sizes.h"
#include "files/catalog.h"
#include "formats/half.h"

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

const gguf_item *gguf_find(const gguf_metadata *self, const char *key) {
    for (size_t i = 0; i < self->count; i++)
        if (gguf_string_is(self->items[i].key, key))
            return &self->items[i];
    return NULL;
}

static bool is_of_kind(gguf_value_type type, gguf_kind kind) {
    if (type == GGUF_STRING || type == GGUF_ARRAY)
        return type == GGUF_STRING && kind == GGUF_STRINGS;
    if (type == GGUF_F32 || type == GGUF_F64)
        return kind == GGUF_NUMBERS;
    return kind != GGUF_STRINGS;
}

// A single value is given as an array of one.
static assay_status get_values(const gguf_metadata *self, const char *key, gguf_kind kind,
                               bool is_array, gguf_array *result, assay_error *error) {
    static const char *const kind_names[] = {"integer", "number", "string"};
    const gguf_item *item = gguf_find(self, key);
    if (!item)
        return FAIL_BAD_FILE(error, "its metadata has no %s", key);
    *result = (gguf_array){item->type, 1, item->value};
    if (item->type == GGUF_ARRAY) {
        result->type = (gguf_value_type)cursor_integer(&result->elements, 4);
        result->count = cursor_integer(&result->elements, 8);
    }
    if (is_array != (item->type == GGUF_ARRAY) || !is_of_kind(result->type, kind))
        return FAIL_BAD_FILE(error, "%s is not %s %s%s", key, is_array ? "an array of" : "one",
                             kind_names[kind], is_array ? "s" : "");
    return ASSAY_OK;
}

assay_status gguf_get_integer(const gguf_metadata *self, const char *key, int64_t *result,
                              assay_error *error) {
    gguf_array one;
    TRY(get_values(self, key, GGUF_INTEGERS, false, &one, error));
    *result = gguf_next_integer(&one);
    return ASSAY_OK;
}

assay_status gguf_get_number(const gguf_metadata *self, const char *key, double *result,
                             assay_error *error) {
    gguf_array one;
    TRY(get_values(self, key, GGUF_NUMBERS, false, &one, error));
    *result = gguf_next_number(&one);
    return ASSAY_OK;
}

assay_status gguf_get_string(const gguf_metadata *self, const char *key, gguf_string *result,
                             assay_error *error) {
    gguf_array one;
    TRY(get_values(self, key, GGUF_STRINGS, false, &one, error));
    *result = gguf_read_string(&one.elements);
    return ASSAY_OK;
}

assay_status gguf_get_array(const gguf_metadata *self, const char *key, gguf_kind kind,
                            gguf_array *result, assay_error *error) {
    return get_values(self, key, kind, true, result, error);
}

int64_t gguf_next_integer(gguf_array *array) {
    uint64_t bits = cursor_integer(&array->elements, (int)least_bytes[array->type]);
    switch (array->type) {
    case GGUF_I8: return (int8_t)bits;
    case GGUF_I16: return (int16_t)bits;
    case GGUF_I32: return (int32_t)bits;
    case GGUF_I64: return (int64_t)bits;
    default: return bits > INT64_MAX ? INT64_MAX : (int64_t)bits;
    }
}

double gguf_next_number(gguf_array *array) {
    if (array->type != GGUF_F32 && array->type != GGUF_F64)
        return (double)gguf_next_integer(array);
    uint64_t bits = cursor_integer(&array->elements, (int)least_bytes[array->type]);
    double wide;
    memcpy(&wide, &bits, sizeof wide);
    return array->type == GGUF_F32 ? float_from_bits((uint32_t)bits) : wide;
}
