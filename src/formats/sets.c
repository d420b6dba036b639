// Sets of storage types, from their properties.
#include "base/text.h"
#include "formats/format.h"

_Static_assert(FORMAT_COUNT <= 32, "TYPE_BITs must fit an unsigned");

bool any_type(const format *type) {
    return type != NULL;
}

bool any_float(const format *type) {
    return type->kind == FORMAT_FLOAT;
}

bool any_real(const format *type) {
    return any_float(type) || type->kind == FORMAT_OTHER_FLOAT;
}

bool any_quantized(const format *type) {
    return type->kind == FORMAT_QUANTIZED;
}

bool any_weight(const format *type) {
    return any_float(type) || any_quantized(type);
}

bool any_cache(const format *type) {
    return any_float(type) || type == format_of(ASSAY_F8_E4M3);
}

bool only_e4m3(const format *type) {
    return type == &format_f8_e4m3;
}

bool any_float_or_e4m3(const format *type) {
    return any_float(type) || only_e4m3(type);
}

bool any_weight_or_e4m3(const format *type) {
    return any_weight(type) || only_e4m3(type);
}

bool only_f32(const format *type) {
    return type == &format_f32;
}

bool only_f16(const format *type) {
    return type == &format_f16;
}

bool only_i32(const format *type) {
    return type == &format_i32;
}

unsigned types_in(type_set *set) {
    unsigned types = 0;
    FOR_EACH_TYPE (type, set)
        types |= TYPE_BIT(type);
    return types;
}

assay_type first_type_in(type_set *set) {
    return (assay_type)__builtin_ctz(types_in(set));
}

void format_list(unsigned types, char *string, size_t capacity) {
    *string = 0;
    for (int type = 0; type < FORMAT_COUNT; type++)
        if (types & TYPE_BIT(type))
            string_append_item(string, capacity, format_table[type]->name);
}
