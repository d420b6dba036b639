// Parts of an op's description in words, for `assay list` and the op reference.
#pragma once

#include "runtime/plan.h"

// Returned by value so that it can be an argument of printf.
typedef struct phrase {
    char string[256];
} phrase;

// "batch or 1, m, k"
phrase shape_in_words(const op *op, const op_operand *operand);

// "; optional; may be packed", or nothing.
phrase flags_in_words(const op_operand *operand);

// "none, silu, gelu", of an enum.
phrase choices_in_words(const op_parameter *parameter);

// " (math=fast) (fuses residual, gate)", or nothing.
phrase traits_in_words(const op *op, const variant *variant);
