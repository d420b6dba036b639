// python/assay/_ops.py: each op's description, and a typed method for it.
#include <inttypes.h>

#include "base/sizes.h"
#include "generate.h"
#include "harness/check/wording.h"

static void add_axes(text *out, const op *op, const op_operand *operand, bool quoted) {
    for (int own = 0; own < operand->rank; own++)
        text_add(out, quoted ? "%s\"%s\"" : "%s%s", own ? ", " : "",
                 op->axes[operand->axes[own]].name);
}

static void add_words(text *out, const op_parameter *parameter) {
    for (int i = 0; parameter->words && parameter->words[i]; i++)
        text_add(out, "%s\"%s\"", i ? ", " : "", parameter->words[i]);
}

static void add_properties(text *out, const op *op, const op_operand *operand) {
    static const struct {
        operand_flag flag;
        const char *name;
    } flags[] = {{OPERAND_OUTPUT, "output"},
                 {OPERAND_UNUSUAL, "unusual"},
                 {OPERAND_PACKABLE, "packable"},
                 {OPERAND_OPTIONAL, "optional"},
                 {OPERAND_UPDATED, "updated"}};
    for (int i = 0; i < COUNT_OF(flags); i++)
        if (operand->flags & flags[i].flag)
            text_add(out, ", is_%s=True", flags[i].name);
    if (operand->flags & OPERAND_OUTPUT && __builtin_popcount(types_in(operand->types)) == 1)
        text_add(out, ", has_one_type=True");
    if (operand->scales_of)
        text_add(out, ", holds_scales=True");
    if (operand->halved_by)
        text_add(out, ", halved_by=\"%s\"", op->parameters[__builtin_ctz(operand->halved_by)].name);
}

static void add_description(text *out, int kind) {
    static const char codes[] = {[PARAMETER_FLOAT] = 'f',
                                 [PARAMETER_INT64] = 'q',
                                 [PARAMETER_BOOL] = '?',
                                 [PARAMETER_ENUM] = 'i'};
    const op *op = op_of(kind);
    text_add(out, "    \"%s\": Op(\"%s\", %d, %zu, {", op->name, op->name, kind, op->struct_bytes);
    FOR_EACH (i, op->axes)
        text_add(out, "%s\"%s\": %" PRId64, i ? ", " : "", op->axes[i].name, op->axes[i].example);
    text_add(out, "}, [\n");
    FOR_EACH (i, op->operands) {
        const op_operand *operand = &op->operands[i];
        text_add(out, "        Operand(\"%s\", %zu, [", operand->name, operand->offset);
        add_axes(out, op, operand, true);
        text_add(out, "], \"%s\", \"%s\"", operand->setting ? operand->setting : operand->name,
                 format_of(first_type_in(operand->types))->name);
        add_properties(out, op, operand);
        text_add(out, "),\n");
    }
    text_add(out, "    ], [\n");
    FOR_EACH (i, op->parameters) {
        const op_parameter *parameter = &op->parameters[i];
        text_add(out, "        Parameter(\"%s\", %zu, \"%c\", %g, %g, [", parameter->name,
                 parameter->offset, codes[parameter->type], parameter->zero_means,
                 parameter->example);
        add_words(out, parameter);
        text_add(out, "]),\n");
    }
    text_add(out, "    ]),\n");
}

static void add_parameter(text *out, const op_parameter *parameter) {
    text_add(out, "        %s: ", parameter->name);
    if (parameter->words) {
        text_add(out, "Literal[");
        add_words(out, parameter);
        text_add(out, "] = \"%s\",\n", parameter->words[0]);
    } else if (parameter->type == PARAMETER_BOOL) {
        text_add(out, "bool = False,\n");
    } else {
        text_add(out, "%s = %g,\n", parameter->type == PARAMETER_FLOAT ? "float" : "int",
                 parameter->zero_means);
    }
}

// An output that the op writes whole is made for a caller who gives none.
static bool may_be_left_out(const op *op, int operand) {
    return operand_is(op, operand, OPERAND_OPTIONAL) || !operand_is(op, operand, OPERAND_UPDATED);
}

// Required inputs may be given by position. Outputs and all that is optional must be named.
static void add_signature(text *out, const op *op) {
    enum { NAMED = OPERAND_OUTPUT | OPERAND_OPTIONAL };
    text_add(out, "\n    def %s(\n        self,\n", op->name);
    FOR_EACH (i, op->operands)
        if (!(op->operands[i].flags & NAMED))
            text_add(out, "        %s: TensorLike,\n", op->operands[i].name);
    text_add(out, "        *,\n");
    FOR_EACH (i, op->operands)
        if (op->operands[i].flags & NAMED)
            text_add(out, "        %s: TensorLike%s,\n", op->operands[i].name,
                     may_be_left_out(op, i) ? " | None = None" : "");
    FOR_EACH (i, op->parameters)
        add_parameter(out, &op->parameters[i]);
    text_add(out, "        **options: Unpack[Options],\n    ) -> Any:\n");
}

static void add_method(text *out, const op *op) {
    add_signature(out, op);
    text_add(out, "        \"\"\"%s\n\n", op->formula);
    FOR_EACH (i, op->operands) {
        text_add(out, "        %s: [", op->operands[i].name);
        if (op->operands[i].scales_of)
            text_add(out, "%s", shape_in_words(op, &op->operands[i]).string);
        else
            add_axes(out, op, &op->operands[i], false);
        text_add(out, "]%s\n", operand_is(op, i, OPERAND_OUTPUT) ? ", written" : "");
    }
    text_add(out, "        \"\"\"\n        return self._call(OPS[\"%s\"], [", op->name);
    FOR_EACH (i, op->operands)
        text_add(out, "%s%s", i ? ", " : "", op->operands[i].name);
    text_add(out, "], [");
    FOR_EACH (i, op->parameters)
        text_add(out, "%s%s", i ? ", " : "", op->parameters[i].name);
    text_add(out, "], options)\n");
}

#define ADD_SIZE(out, type) text_add(out, "    \"" #type "\": %zu,\n", sizeof(type))

assay_status write_python_ops(text *out, assay_error *error) {
    (void)error;
    text_add(out, "# Generated from src/ops/ by `make generate`.\n"
                  "# ruff: noqa: E501, RUF002\n"
                  "# fmt: off\n"
                  "from __future__ import annotations\n\n"
                  "from typing import TYPE_CHECKING, Any, Literal\n\n"
                  "from ._call import Caller, Op, Operand, Options, Parameter\n"
                  "from ._tensor import TensorLike\n\n"
                  "if TYPE_CHECKING:\n"
                  "    from typing_extensions import Unpack\n\n"
                  "STRUCT_BYTES = {\n");
    ADD_SIZE(out, assay_error);
    ADD_SIZE(out, assay_device_info);
    ADD_SIZE(out, assay_device_options);
    ADD_SIZE(out, assay_tensor);
    ADD_SIZE(out, assay_op);
    ADD_SIZE(out, assay_dispatch_info);
    text_add(out, "}\n\nOPS = {\n");
    for (int kind = OP_FIRST; kind < OP_END; kind++)
        add_description(out, kind);
    text_add(out, "}\n\n\nclass Ops(Caller):\n"
                  "    \"\"\"The ops. A Device runs each at once, and a Batch records it.\"\"\"\n");
    for (int kind = OP_FIRST; kind < OP_END; kind++)
        add_method(out, op_of(kind));
    return ASSAY_OK;
}
