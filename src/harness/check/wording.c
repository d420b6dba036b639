#include "harness/check/wording.h"

#include "base/text.h"
#include "ops/scales.h"

#define APPEND(phrase, ...) string_append((phrase).string, sizeof((phrase).string), __VA_ARGS__)
#define APPEND_ITEM(phrase, item) string_append_item((phrase).string, sizeof((phrase).string), item)

static const char *other_sizes_of_scales(const op *op, const op_operand *scales, int own) {
    if (own == scales->rank - 1)
        return " / 128 or 1";
    if (own == 1 && operand_is(op, scaled_operand(scales), OPERAND_WEIGHT))
        return " or that / 128 or 1";
    return scales->flags & OPERAND_OUTPUT ? "" : " or 1";
}

phrase shape_in_words(const op *op, const op_operand *operand) {
    phrase shape = {""};
    for (int own = 0; own < operand->rank; own++) {
        int axis = operand->axes[own];
        APPEND_ITEM(shape, operand->scales_of && operand->rank == 1 ? "1" : op->axes[axis].name);
        if (operand->scales_of && operand->rank > 1)
            APPEND(shape, "%s", other_sizes_of_scales(op, operand, own));
        if (operand->broadcast & AXIS_BIT(axis))
            APPEND(shape, " or 1");
    }
    if (operand->flags & OPERAND_PAGED)
        APPEND(shape, " (with a page_table: pages, page, …)");
    if (operand->halved_by)
        APPEND(shape, " (halved by %s)", op->parameters[__builtin_ctz(operand->halved_by)].name);
    return shape;
}

phrase flags_in_words(const op_operand *operand) {
    phrase flags = {""};
    APPEND(flags, "%s%s%s", operand->flags & OPERAND_OPTIONAL ? "; optional" : "",
           operand->flags & OPERAND_PACKABLE ? "; may be packed" : "",
           operand->flags & OPERAND_IN_PLACE ? "; may be the output" : "");
    return flags;
}

phrase choices_in_words(const op_parameter *parameter) {
    phrase choices = {""};
    for (int i = 0; parameter->words[i]; i++)
        APPEND_ITEM(choices, parameter->words[i]);
    return choices;
}

phrase traits_in_words(const op *op, const variant *variant) {
    phrase fused = {""}, traits = {""};
    FOR_EACH (i, op->operands)
        if (op->operands[i].fusion & variant->fuses && operand_is(op, i, OPERAND_OPTIONAL))
            APPEND_ITEM(fused, op->operands[i].name);
    FOR_EACH (i, op->parameters)
        if (op->parameters[i].fusion & variant->fuses && op->parameters[i].words)
            APPEND_ITEM(fused, op->parameters[i].name);
    if (variant_needs_fast_math(variant))
        APPEND(traits, " (math=fast)");
    if (*fused.string)
        APPEND(traits, " (fuses %s)", fused.string);
    if (variant->flaw)
        APPEND(traits, " (for teaching: never chosen, as it %s)", variant->flaw);
    return traits;
}
