// docs/op-reference.md. It must come out the same on every machine, so it opens no device, and
// leaves out the variants that only some processors' builds have.
#include <float.h>
#include <string.h>

#include "base/sizes.h"
#include "generate.h"
#include "harness/check/wording.h"

static const char introduction[] =
    "<!-- Written by `make generate` from src/ops/ and the lists of variants. Do not edit. -->\n"
    "# Op reference\n\n"
    "[ops.md](ops.md) says what the ops mean. `assay list OP` prints one op's part of this "
    "page.\n\n"
    "- A *float* is `f32`, `f16` or `bf16`. *Quantized* is any other\n"
    "  [storage type](api.md#storage-types) but `i32`.\n"
    "- A default of 0 may stand for \"off\", or for a value that follows from the sizes:\n"
    "  [ops.h](../include/assay/ops.h) says which, beside each field.\n"
    "- Variants stand best first, and the library takes the first that accepts a call. Under\n"
    "  *types* are the operands of which a variant takes fewer types than its op does. Any but "
    "the\n"
    "  last may also refuse a size, a layout or a device: `assay check --verbose` says why.\n"
    "- The CPU's variants here are the portable ones. [cpu.md](cpu.md) has those for one\n"
    "  instruction set.\n\n"
    "## Support\n\n";

static bool is_portable(const variant *variant) {
    static const char *const instruction_sets[] = {"avx", "neon"};
    for (int i = 0; i < COUNT_OF(instruction_sets); i++)
        if (strstr(variant->name, instruction_sets[i]))
            return false;
    return true;
}

static void add_support_table(text *out) {
    text rule = {0};
    text_add(out, "| op |");
    for (const backend *const *backend = backends; *backend; backend++) {
        text_add(out, " %s |", (*backend)->name);
        text_add(&rule, " --- |");
    }
    text_add(out, "\n| --- |%s\n", text_string(&rule));
    text_free(&rule);
    for (int kind = OP_FIRST; kind < OP_END; kind++) {
        text_add(out, "| [`%s`](#%s) |", op_of(kind)->name, op_of(kind)->name);
        for (const backend *const *backend = backends; *backend; backend++) {
            const variant *list = backend_variants(*backend, op_of(kind));
            FOR_EACH (i, list)
                if (is_portable(&list[i]))
                    text_add(out, " `%s`", list[i].name);
            text_add(out, " |");
        }
        text_add(out, "\n");
    }
}

static phrase types_in_words(unsigned types) {
    unsigned floats = types_in(any_float) & ~types ? 0 : types_in(any_float);
    unsigned quantized = types_in(any_quantized) & ~types ? 0 : types_in(any_quantized);
    phrase result;
    format_list(types & ~floats & ~quantized, result.string, sizeof result.string);
    if (floats)
        string_append_item(result.string, sizeof result.string, "float");
    if (quantized)
        string_append_item(result.string, sizeof result.string, "quantized");
    return result;
}

static void add_operands(text *out, const op *op) {
    text_add(out, "| operand | shape | types | notes |\n| --- | --- | --- | --- |\n");
    FOR_EACH (i, op->operands) {
        const op_operand *operand = &op->operands[i];
        text_add(
            out, "| `%s` | [%s] | %s | %s%s", operand->name, shape_in_words(op, operand).string,
            types_in_words(types_in(operand->types)).string,
            operand_is(op, i, OPERAND_OUTPUT) ? "output" : "input", flags_in_words(operand).string);
        if (operand->setting)
            text_add(out, "; `%s=` in a case", operand->setting);
        text_add(out, " |\n");
    }
}

static void add_range(text *out, const op_parameter *parameter) {
    text_add(out, "%s", parameter->type == PARAMETER_FLOAT ? "a number" : "an integer");
    if (parameter->low == FLT_MIN)
        text_add(out, " above 0");
    else if (parameter->low > -FLT_MAX)
        text_add(out, " from %g", parameter->low);
    if (parameter->high < FLT_MAX)
        text_add(out, " up to %.15g", parameter->high);
}

static void add_parameters(text *out, const op *op) {
    FOR_EACH (i, op->parameters) {
        const op_parameter *parameter = &op->parameters[i];
        if (i == 0)
            text_add(out, "\n| parameter | values | default |\n| --- | --- | --- |\n");
        text_add(out, "| `%s` | ", parameter->name);
        if (parameter->words) {
            text_add(out, "%s | %s |\n", choices_in_words(parameter).string, parameter->words[0]);
        } else if (parameter->type == PARAMETER_BOOL) {
            text_add(out, "true, false | false |\n");
        } else {
            add_range(out, parameter);
            text_add(out, " | %g |\n", parameter->zero_means);
        }
    }
}

static assay_status add_variant(text *out, const backend *backend, const op *op,
                                const variant *variant, assay_error *error) {
    unsigned types[OP_MAX_OPERANDS];
    TRY(find_taken_types(backend, op, variant, types, error));
    text_add(out, "| %s | `%s` | %s%s |", backend->name, variant->name, variant->summary,
             traits_in_words(op, variant).string);
    int narrower = 0;
    FOR_EACH (i, op->operands)
        if (types[i] != types_in(op->operands[i].types))
            text_add(out, "%s `%s`: %s", narrower++ ? ";" : "", op->operands[i].name,
                     types[i] ? types_in_words(types[i]).string : "none");
    text_add(out, "%s |\n", narrower ? "" : " all");
    return ASSAY_OK;
}

static assay_status add_op(text *out, const op *op, assay_error *error) {
    text_add(out, "\n## %s\n\n    %s\n\n", op->name, op->formula);
    add_operands(out, op);
    add_parameters(out, op);
    text_add(out, "\n| back end | variant | how | types |\n| --- | --- | --- | --- |\n");
    for (const backend *const *backend = backends; *backend; backend++) {
        const variant *list = backend_variants(*backend, op);
        FOR_EACH (i, list)
            if (is_portable(&list[i]))
                TRY(add_variant(out, *backend, op, &list[i], error));
    }
    return ASSAY_OK;
}

assay_status write_op_reference(text *out, assay_error *error) {
    text_add(out, "%s", introduction);
    add_support_table(out);
    for (int kind = OP_FIRST; kind < OP_END; kind++)
        TRY(add_op(out, op_of(kind), error));
    return ASSAY_OK;
}
