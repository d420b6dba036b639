// Holding a user's lines to what the compiler found in the kernel: its name, its function constants
// and its arguments. Metal itself would run a kernel on whatever happens to be bound.
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "backends/metal/host/host.h"
#include "base/sizes.h"
#include "base/spelling.h"
#include "formats/format.h"

// A scalar of MTLDataType. Its vectors have the three numbers that follow.
typedef struct data_type {
    ns_uint number;
    const char *name;
    const char *ours, *other_sign; // what a kernel file's lines may pass as one
    int64_t low, high;             // both 0 for a float
    const format *storage;         // of a float
} data_type;

static const data_type data_types[] = {
    {3, "float", "f32", "", .storage = &format_f32},
    {16, "half", "f16", "", .storage = &format_f16},
    {121, "bfloat", "bf16", "", .storage = &format_bf16},
    {29, "int", "i32", "u32", INT32_MIN, INT32_MAX},
    {33, "uint", "u32", "i32", 0, UINT32_MAX},
    {37, "short", "i16", "u16", INT16_MIN, INT16_MAX},
    {41, "ushort", "u16", "i16", 0, UINT16_MAX},
    {45, "char", "i8", "u8", INT8_MIN, INT8_MAX},
    {49, "uchar", "u8", "i8", 0, UINT8_MAX},
    {53, "bool", "bool", "", 0, 1},
    {81, "long", "i64", "u64", INT64_MIN, INT64_MAX},
    {85, "ulong", "u64", "i64", 0, INT64_MAX},
};

// NULL for a vector or a struct.
static const data_type *scalar_type(ns_uint number) {
    for (int i = 0; i < COUNT_OF(data_types); i++)
        if (data_types[i].number == number)
            return &data_types[i];
    return NULL;
}

// ---- Entries ----

assay_status metal_choose_entry(id library, const char *wanted, char entry[256],
                                assay_error *error) {
    enum { MOST_SHOWN = 500 };
    id names = send_function_names(library);
    int count = (int)send_count(names);
    text known = {0};
    for (int i = 0; i < count; i++) {
        const char *name = ns_text(send_object_at(names, (ns_uint)i));
        if (wanted ? strcmp(name, wanted) == 0 : count == 1) {
            snprintf(entry, 256, "%s", name);
            text_free(&known);
            return ASSAY_OK;
        }
        text_add(&known, "%s%s", i ? ", " : "", name);
    }
    const char *all = text_string(&known), *more = known.length > MOST_SHOWN ? "..." : "";
    if (wanted)
        error_set(error, ASSAY_ERROR_ARGUMENT, "there is no such kernel%s; the source has %.*s%s",
                  spelling_hint(wanted, all).string, MOST_SHOWN, count ? all : "none", more);
    else
        error_set(error, ASSAY_ERROR_ARGUMENT, "the source has %d kernels%s%.*s%s; name the entry",
                  count, count ? ": " : "", MOST_SHOWN, all, more);
    text_free(&known);
    return ASSAY_ERROR_ARGUMENT;
}

// ---- Function constants ----

static assay_status set_constant(id values, id declared, const custom_constant *given,
                                 assay_error *error) {
    const char *name = ns_text(send_name(declared));
    const data_type *type = scalar_type(send_type(declared));
    if (!type)
        return REFUSE(error, "the function constant %s is a vector, which cannot be set", name);
    int64_t bits = given->integer; // whose start is a narrower integer
    float real = (float)(given->is_real ? given->real : (double)given->integer);
    if (type->storage ? !(fabsf(real) <= type->storage->largest)
                      : given->is_real || bits < type->low || bits > type->high)
        return REFUSE(error, "the function constant %s has the type %s, which cannot hold %.10g",
                      name, type->name, given->is_real ? given->real : (double)given->integer);
    if (type->storage)
        type->storage->encode(&real, (value_range){.count = 1, .total = 1}, &bits);
    send_set_constant(values, &bits, type->number, send_index(declared));
    return ASSAY_OK;
}

static assay_status apply_constant(id values, id all, const custom_constant *given,
                                   const char *code, assay_error *error) {
    char known[512] = "";
    for (ns_uint i = 0; i < send_count(all); i++) {
        id declared = send_object_at(all, i);
        const char *name = ns_text(send_name(declared));
        if (*given->name ? strcmp(name, given->name) == 0
                         : send_index(declared) == (ns_uint)given->index)
            return set_constant(values, declared, given, error);
        string_append_item(known, sizeof known, name);
    }
    // A Mac leaves out those that this kernel does not use, which the simulator does not.
    if (!objc.declare && (!*given->name || metal_spells(code, given->name)))
        return ASSAY_OK;
    if (!*given->name)
        return REFUSE(error, "no function constant has the index %d", given->index);
    return REFUSE(error, "there is no function constant %s%s; the source has %s", given->name,
                  spelling_hint(given->name, known).string, *known ? known : "none");
}

assay_status metal_specialise(id library, const custom_launch *launch, const char *code,
                              id *function, assay_error *error) {
    id all = send_all_values(send_function_constants(*function));
    id values = send_new(objc.find_class("MTLFunctionConstantValues"));
    assay_status status = ASSAY_OK;
    for (int i = 0; i < launch->constant_count && status == ASSAY_OK; i++)
        status = apply_constant(values, all, &launch->constants[i], code, error);
    if (status == ASSAY_OK && send_count(all) > 0) {
        id cause = NULL, plain = *function;
        *function = send_new_specialised(library, send_name(plain), values, &cause);
        send_release(plain);
        if (!*function)
            status = FAIL(error, ASSAY_ERROR_COMPILE, "Metal: %s", ns_error_text(cause));
    }
    send_release(values);
    return status;
}

// ---- Arguments ----

static bool is_one_of_ours(const char *name) {
    for (int i = 0; i < COUNT_OF(data_types); i++)
        if (strcmp(data_types[i].ours, name) == 0)
            return true;
    return false;
}

static assay_status check_value(id declared, const custom_argument *given, const char *entry,
                                assay_error *error) {
    const char *name = ns_text(send_name(declared));
    const data_type *type = scalar_type(send_data_type(declared));
    if (type && is_one_of_ours(given->name) && strcmp(given->name, type->ours) != 0 &&
        strcmp(given->name, type->other_sign) != 0)
        return REFUSE(error, "%s of %s, at [[buffer(%d)]], has the type %s, but is given %s", name,
                      entry, given->binding, type->name, given->name);
    if (send_data_bytes(declared) > (ns_uint)given->bytes)
        return REFUSE(error,
                      "%s of %s, at [[buffer(%d)]], has %" PRIu64
                      " bytes, but is given %s, which has %" PRId64,
                      name, entry, given->binding, send_data_bytes(declared), given->name,
                      given->bytes);
    return ASSAY_OK;
}

static assay_status check_binding(id declared, const custom_launch *launch, const char *entry,
                                  uint32_t *indices, assay_error *error) {
    const char *name = ns_text(send_name(declared));
    int index = (int)send_index(declared);
    if (send_type(declared) == MTL_BINDING_BUFFER) {
        *indices |= 1U << index % BUFFER_SLOTS;
        for (int i = 0; i < launch->argument_count; i++) {
            const custom_argument *given = &launch->arguments[i];
            if (given->binding == index)
                return given->home == CUSTOM_VALUES ? check_value(declared, given, entry, error)
                                                    : ASSAY_OK;
        }
    }
    if (!send_is_used(declared))
        return ASSAY_OK;
    if (send_type(declared) == MTL_BINDING_BUFFER)
        return REFUSE(error, "%s of %s, at [[buffer(%d)]], is given nothing; there are %d (%s)",
                      name, entry, index, launch->argument_count,
                      custom_names(launch->arguments, launch->argument_count).string);
    if (send_type(declared) != MTL_BINDING_THREADGROUP || index != 0)
        return REFUSE(error, "%s of %s is neither a buffer nor [[threadgroup(0)]]", name, entry);
    if (launch->shared_bytes == 0)
        return REFUSE(error, "%s of %s, at [[threadgroup(0)]], needs a size from `shared`", name,
                      entry);
    return ASSAY_OK;
}

assay_status metal_check_arguments(const metal_pipeline *pipeline, const custom_launch *launch,
                                   assay_error *error) {
    uint32_t indices = 0;
    for (ns_uint i = 0; i < send_count(pipeline->bindings); i++)
        TRY(check_binding(send_object_at(pipeline->bindings, i), launch, pipeline->entry, &indices,
                          error));
    // A function constant may have taken an argument away.
    for (int i = 0; i < launch->argument_count && launch->constant_count == 0; i++)
        if (!(indices >> launch->arguments[i].binding & 1))
            return REFUSE(error, "%s has no [[buffer(%d)]], but is given %s there", pipeline->entry,
                          launch->arguments[i].binding, launch->arguments[i].name);
    return ASSAY_OK;
}
