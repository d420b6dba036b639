// assay list
#include <inttypes.h>
#include <stdio.h>

#include "cli.h"
#include "harness/check/wording.h"
#include "runtime/backend.h"

static void print_operand(const op *op, const op_operand *operand) {
    char name[64], types[128];
    snprintf(name, sizeof name, operand->setting ? "%s (%s=)" : "%s", operand->name,
             operand->setting);
    format_list(types_in(operand->types), types, sizeof types);
    printf("    %-18s %-4s [%s]: %s%s\n", name, operand->flags & OPERAND_OUTPUT ? "out" : "in",
           shape_in_words(op, operand).string, types, flags_in_words(operand).string);
}

static void print_parameter(const op_parameter *parameter, bool is_first) {
    printf("%s    %-18s ", is_first ? "  parameters\n" : "", parameter->name);
    if (parameter->words)
        printf("%s\n", choices_in_words(parameter).string);
    else
        printf("default %g\n",
               parameter->example != 0 ? parameter->example : parameter->zero_means);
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
        FOR_EACH (i, list)
            printf("    %-18s %s%s\n", list[i].name, list[i].summary,
                   traits_in_words(op, &list[i]).string);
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
