// assay list
#include <inttypes.h>
#include <stdio.h>

#include "cli.h"
#include "runtime/backend.h"

static void print_operand(const op *op, const op_operand *operand) {
    char shape[128] = "", types[128];
    for (int own = 0; own < operand->rank; own++) {
        int axis = operand->axes[own];
        string_append_item(shape, sizeof shape, op->axes[axis].name);
        string_append(shape, sizeof shape, "%s",
                      operand->broadcast & AXIS_BIT(axis) ? " or 1" : "");
    }
    format_list(operand->types, types, sizeof types);
    char name[64];
    snprintf(name, sizeof name, operand->setting ? "%s (%s=)" : "%s", operand->name,
             operand->setting);
    printf("    %-18s %-4s [%s]: %s%s%s%s\n", name, operand->flags & OPERAND_OUTPUT ? "out" : "in",
           shape, types, operand->flags & OPERAND_OPTIONAL ? "; optional" : "",
           operand->flags & OPERAND_PACKABLE ? "; may be packed" : "",
           operand->flags & OPERAND_IN_PLACE ? "; may be the output" : "");
}

static void print_parameter(const op_parameter *parameter, bool is_first) {
    char values[128] = "";
    for (int i = 0; parameter->words && parameter->words[i]; i++)
        string_append_item(values, sizeof values, parameter->words[i]);
    if (!parameter->words)
        string_append(values, sizeof values, "default %g",
                      parameter->example != 0 ? parameter->example : parameter->zero_means);
    printf("%s    %-18s %s\n", is_first ? "  parameters\n" : "", parameter->name, values);
}

static void print_fusions(const op *op, const variant *variant) {
    char names[128] = "";
    FOR_EACH (i, op->operands)
        if (op->operands[i].fusion & variant->fuses && operand_is(op, i, OPERAND_OPTIONAL))
            string_append_item(names, sizeof names, op->operands[i].name);
    FOR_EACH (i, op->parameters)
        if (op->parameters[i].fusion & variant->fuses && op->parameters[i].words)
            string_append_item(names, sizeof names, op->parameters[i].name);
    if (*names)
        printf(" (fuses %s)", names);
}

static void print_op(const op *op) {
    printf("%s: %s\n  axes, with their sizes if a case gives none\n   ", op->name, op->formula);
    FOR_EACH (i, op->axes)
        if (op->axes[i].example)
            printf(" %s=%" PRId64, op->axes[i].name, op->axes[i].example);
        else
            printf(" %s=(derived)", op->axes[i].name);
    printf("\n  operands\n");
    FOR_EACH (i, op->operands)
        print_operand(op, &op->operands[i]);
    FOR_EACH (i, op->parameters)
        print_parameter(&op->parameters[i], i == 0);
    for (const backend *const *backend = backends; *backend; backend++) {
        printf("  variants on %s, best first\n", (*backend)->name);
        const variant *list = backend_variants(*backend, op);
        FOR_EACH (i, list) {
            printf("    %-18s %s%s", list[i].name, list[i].summary,
                   variant_needs_fast_math(&list[i]) ? " (math=fast)" : "");
            print_fusions(op, &list[i]);
            if (list[i].flaw)
                printf(" (for teaching: never chosen, as it %s)", list[i].flaw);
            printf("\n");
        }
    }
}

assay_status command_list(const options *options, bool *any_failed, assay_error *error) {
    *any_failed = false;
    for (int i = 0; i < options->subjects.count; i++) {
        const op *op;
        TRY(op_find(options->subjects.words[i], &op, error));
        printf("%s", i ? "\n" : "");
        print_op(op);
    }
    if (options->subjects.count > 0)
        return ASSAY_OK;
    for (int kind = OP_FIRST; kind < OP_END; kind++)
        printf("%-17s %s\n", op_of(kind)->name, op_of(kind)->formula);
    printf("\n`assay list OP` shows an op's axes, operands, parameters and variants.\n");
    return ASSAY_OK;
}
