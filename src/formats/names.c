#include "formats/names.h"

#include <string.h>
#include <strings.h>

#include "base/spelling.h"

// clang-format off
const type_alias type_aliases[] = {
    {"float32", "f32"}, {"fp32", "f32"}, {"float", "f32"}, {"single", "f32"},
    {"float16", "f16"}, {"fp16", "f16"}, {"half", "f16"}, {"__half", "f16"},
    {"bfloat16", "bf16"}, {"bfloat", "bf16"}, {"nv_bfloat16", "bf16"}, {"__nv_bfloat16", "bf16"},
    {"int32", "i32"}, {"int32_t", "i32"}, {"int", "i32"},
    {"u32", "u32"}, {"uint32", "u32"}, {"uint32_t", "u32"}, {"uint", "u32"},
    {"float8_e4m3fn", "f8_e4m3"}, {"float8_e4m3", "f8_e4m3"}, {"fp8_e4m3", "f8_e4m3"},
    {"e4m3", "f8_e4m3"}, {"__nv_fp8_e4m3", "f8_e4m3"}, {"float8e4nv", "f8_e4m3"},
    {"float8_e5m2", "f8_e5m2"}, {"fp8_e5m2", "f8_e5m2"},
    {"e5m2", "f8_e5m2"}, {"__nv_fp8_e5m2", "f8_e5m2"}, {"float8e5", "f8_e5m2"},
    {"float64", "f64"}, {"fp64", "f64"}, {"double", "f64"},
    {"int8", "i8"}, {"int8_t", "i8"}, {"uint8", "u8"}, {"uint8_t", "u8"},
    {"int64", "i64"}, {"int64_t", "i64"}, {"long", "i64"}, {"bool_", "bool"},
    {0},
};
// clang-format on

const char *const type_prefixes[] = {"torch.", "numpy.", "np.",        "jnp.",
                                     "tl.",    "mx.",    "ggml_type_", NULL};

const char *type_spelling(const char *typed) {
    const char *bare = typed;
    for (const char *const *prefix = type_prefixes; *prefix; prefix++)
        if (strncasecmp(typed, *prefix, strlen(*prefix)) == 0)
            bare = typed + strlen(*prefix);
    for (assay_type type = 0; assay_type_name(type); type++)
        if (spelled_alike(bare, assay_type_name(type)))
            return assay_type_name(type);
    for (const type_alias *next = type_aliases; next->alias; next++)
        if (spelled_alike(bare, next->alias))
            return next->name;
    return typed;
}
