// NumPy's .npy, versions 1 to 3: a header that is a Python literal, then one array.
//     {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
#include "files/npy.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/sizes.h"
#include "base/text.h"
#include "files/catalog.h"
#include "files/numbers.h"
#include "files/python_literal.h"

// Our name for each type, then NumPy's. The widths of C's types are those of 64-bit Unix.
static const char *const spellings[][8] = {
    {"f16", "f2", "e", "float16", "half"},
    {"f32", "f4", "f", "float32", "single"},
    {"f64", "f8", "d", "float64", "double", "float"},
    {"i8", "i1", "b", "int8", "byte"},
    {"i16", "i2", "h", "int16", "short"},
    {"i32", "i4", "i", "int32", "intc"},
    {"i64", "i8", "l", "q", "int64", "long", "longlong", "int"},
    {"u8", "u1", "B", "uint8", "ubyte"},
    {"u16", "u2", "H", "uint16", "ushort"},
    {"u32", "u4", "I", "uint32", "uintc"},
    {"u64", "u8", "L", "Q", "uint64", "ulong", "ulonglong", "uint"},
    {"bool", "b1", "?", "bool"},
};

static const char *find_type_name(const char *spelling) {
    for (int type = 0; type < COUNT_OF(spellings); type++)
        for (int i = 1; i < COUNT_OF(spellings[type]) && spellings[type][i]; i++)
            if (strcmp(spellings[type][i], spelling) == 0)
                return spellings[type][0];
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
    case 'V': return "raw bytes";
    default: return "values of an unknown type";
    }
}

static assay_status fail_to_find(const char *expected, const cursor *in, assay_error *error) {
    return FAIL_BAD_FILE(error, "its header should have %s at \"%.*s\"", expected,
                         (int)min_i64((int64_t)in->left, 16), (const char *)in->next);
}

static assay_status read_type(cursor *in, catalog_entry *entry, assay_error *error) {
    if (python_take(in, "[") || python_take(in, "("))
        return FAIL_BAD_FILE(error, "it holds a structured array; save one field by itself");
    char descr[32];
    if (!python_take_string(in, descr, sizeof descr))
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
    entry->column_major = python_take(in, "True");
    if (!entry->column_major && !python_take(in, "False"))
        return fail_to_find("True or False", in, error);
    return ASSAY_OK;
}

static assay_status read_shape(cursor *in, catalog_entry *entry, assay_error *error) {
    if (!python_take(in, "("))
        return fail_to_find("a shape", in, error);
    entry->tensor.rank = 0; // of a key that comes twice, the last counts
    entry->tensor.count = 1;
    for (bool more = true; !python_take(in, ")"); more = python_take(in, ",")) {
        int64_t size;
        if (!more || !python_take_size(in, &size))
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
    if (!python_take_string(in, key, sizeof key) || !python_take(in, ":"))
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
    if (!python_take(in, "{"))
        return fail_to_find("'{'", in, error);
    bool seen[COUNT_OF(fields)] = {0};
    for (bool more = true; !python_take(in, "}"); more = python_take(in, ","))
        TRY(more ? read_field(in, entry, seen, error) : fail_to_find("',' or '}'", in, error));
    if (!python_at_end(in))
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
