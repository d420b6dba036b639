// NumPy's .npy, versions 1 to 3: a header that is a Python dictionary, then one array.
//     {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
#include "files/npy.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/c_locale.h"
#include "base/sizes.h"
#include "base/text.h"
#include "files/catalog.h"
#include "files/cursor.h"
#include "files/numbers.h"

// ---- Tokens. Each skips space, and is false if something else is next. ----

static void skip_space(cursor *in) {
    while (in->left && c_isspace(*in->next))
        cursor_take(in, 1);
}

static bool take(cursor *in, const char *token) {
    skip_space(in);
    size_t length = strlen(token);
    return length <= in->left && memcmp(in->next, token, length) == 0 && cursor_take(in, length);
}

// It is cut short if it does not fit.
static bool take_string(cursor *in, char *string, size_t capacity) {
    if (!take(in, "'") && !take(in, "\""))
        return false;
    const uint8_t *start = in->next, *end = memchr(start, start[-1], in->left);
    if (!end)
        return false;
    snprintf(string, capacity, "%.*s", (int)min_i64(end - start, (int64_t)capacity), start);
    cursor_take(in, (uint64_t)(end - start) + 1);
    return true;
}

// It sticks at INT64_MAX.
static bool take_size(cursor *in, int64_t *size) {
    skip_space(in);
    const uint8_t *start = in->next;
    for (*size = 0; in->left && *in->next >= '0' && *in->next <= '9'; cursor_take(in, 1))
        *size = saturating_add(saturating_mul(*size, 10), *in->next - '0');
    if (in->next == start)
        return false;
    take(in, "L"); // which NumPy wrote under Python 2
    return true;
}

// ---- The header ----

static const char *find_type_name(const char *code) {
    static const struct {
        const char *code, *name;
    } types[] = {
        {"f2", "f16"}, {"f4", "f32"},  {"f8", "f64"},     {"i1", "i8"},  {"i2", "i16"},
        {"i4", "i32"}, {"i8", "i64"},  {"u1", "u8"},      {"u2", "u16"}, {"u4", "u32"},
        {"u8", "u64"}, {"b1", "bool"}, {"f1", "f8_e5m2"}, // as ml_dtypes saves it. Its other types
                                                          // become raw bytes
    };
    for (int i = 0; i < COUNT_OF(types); i++)
        if (strcmp(types[i].code, code) == 0)
            return types[i].name;
    return NULL;
}

static const char *describe_kind(char kind) {
    switch (kind) {
    case 'c': return "complex numbers";
    case 'O': return "Python objects";
    case 'S':
    case 'U': return "strings";
    case 'M':
    case 'm': return "dates or times";
    case 'V':
        return "raw bytes, as NumPy saves bfloat16 and float8_e4m3fn: use safetensors for those";
    default: return "values of an unknown type";
    }
}

static assay_status fail_to_find(const char *expected, const cursor *in, assay_error *error) {
    return FAIL_BAD_FILE(error, "its header should have %s at \"%.*s\"", expected,
                         (int)min_i64((int64_t)in->left, 16), (const char *)in->next);
}

static assay_status read_type(cursor *in, catalog_entry *entry, assay_error *error) {
    if (take(in, "[") || take(in, "("))
        return FAIL_BAD_FILE(error, "it holds a structured array; save one field by itself");
    char descr[32];
    if (!take_string(in, descr, sizeof descr))
        return fail_to_find("a type", in, error);
    const char *spelling = descr + (*descr && strchr("<>=|", *descr));
    const char *name = find_type_name(spelling);
    if (!name)
        return FAIL_BAD_FILE(error,
                             "it holds %s ('%s'); f16, f32, f64, integers and bool can be read",
                             describe_kind(*spelling), descr);
    snprintf(entry->type_name, sizeof entry->type_name, "%s", name);
    entry->big_endian = *descr == '>';
    return ASSAY_OK;
}

static assay_status read_order(cursor *in, catalog_entry *entry, assay_error *error) {
    entry->column_major = take(in, "True");
    if (!entry->column_major && !take(in, "False"))
        return fail_to_find("True or False", in, error);
    return ASSAY_OK;
}

static assay_status read_shape(cursor *in, catalog_entry *entry, assay_error *error) {
    if (!take(in, "("))
        return fail_to_find("a shape", in, error);
    entry->tensor.rank = 0; // of a key that comes twice, the last counts
    entry->tensor.count = 1;
    for (bool more = true; !take(in, ")"); more = take(in, ",")) {
        int64_t size;
        if (!more || !take_size(in, &size))
            return fail_to_find(more ? "a size" : "',' or ')'", in, error);
        TRY(catalog_add_axis(entry, (uint64_t)size, error));
    }
    return ASSAY_OK;
}

static const struct {
    const char *key;
    assay_status (*read)(cursor *in, catalog_entry *entry, assay_error *error);
} fields[] = {{"descr", read_type}, {"fortran_order", read_order}, {"shape", read_shape}};

static assay_status read_field(cursor *in, catalog_entry *entry, bool *seen, assay_error *error) {
    char key[32];
    if (!take_string(in, key, sizeof key) || !take(in, ":"))
        return fail_to_find("a key and a colon", in, error);
    for (int i = 0; i < COUNT_OF(fields); i++) {
        if (strcmp(fields[i].key, key) == 0) {
            seen[i] = true;
            return fields[i].read(in, entry, error);
        }
    }
    return FAIL_BAD_FILE(error, "its header has the unknown key '%s'", key);
}

static assay_status read_header(cursor *in, catalog_entry *entry, assay_error *error) {
    if (!take(in, "{"))
        return fail_to_find("'{'", in, error);
    bool seen[COUNT_OF(fields)] = {0};
    for (bool more = true; !take(in, "}"); more = take(in, ","))
        TRY(more ? read_field(in, entry, seen, error) : fail_to_find("',' or '}'", in, error));
    skip_space(in);
    if (in->left)
        return fail_to_find("ended", in, error);
    for (int i = 0; i < COUNT_OF(fields); i++)
        if (!seen[i])
            return FAIL_BAD_FILE(error, "its header lacks '%s'", fields[i].key);
    return ASSAY_OK;
}

assay_status npy_parse(const mapped_file *file, catalog *tensors, assay_error *error) {
    cursor in = {file->data, file->bytes};
    cursor_take(&in, strlen("\x93NUMPY"));
    int major = (int)cursor_integer(&in, 1);
    int minor = (int)cursor_integer(&in, 1);
    if (!in.overran && (major < 1 || major > 3 || minor != 0))
        return FAIL_BAD_FILE(error, "it is .npy version %d.%d; only 1.0, 2.0 and 3.0 can be read",
                             major, minor);
    uint64_t length = cursor_integer(&in, major == 1 ? 2 : 4);
    cursor header = {cursor_take(&in, length), length};
    if (in.overran)
        return FAIL_BAD_FILE(error, "the file is cut short in its header");
    tensors->data_offset = file->bytes - in.left;

    catalog_entry *entry;
    TRY(catalog_reserve(tensors, 1, error));
    TRY(catalog_add(tensors, "", 0, &entry, error));
    TRY(read_header(&header, entry, error));
    entry->bytes = (uint64_t)(entry->tensor.count * number_type_find(entry->type_name)->bytes);
    return ASSAY_OK;
}

void npy_write_header(char header[NPY_HEADER_BYTES], const char *type, const int64_t *shape,
                      int rank) {
    enum { PREFIX_BYTES = 10 };
    static const char prefix[PREFIX_BYTES] = {
        '\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, (char)(NPY_HEADER_BYTES - PREFIX_BYTES), 0};
    char dictionary[NPY_HEADER_BYTES] = "";
    string_append(dictionary, sizeof dictionary,
                  "{'descr': '%s', 'fortran_order': False, 'shape': (", type);
    for (int i = 0; i < rank; i++)
        string_append(dictionary, sizeof dictionary, "%" PRId64 ", ", shape[i]);
    string_append(dictionary, sizeof dictionary, ")}%*s", NPY_HEADER_BYTES, "");
    memcpy(header, prefix, PREFIX_BYTES);
    memcpy(header + PREFIX_BYTES, dictionary, NPY_HEADER_BYTES - PREFIX_BYTES);
    header[NPY_HEADER_BYTES - 1] = '\n';
}
