// The files that are written from the ops' descriptions and the lists of variants.
#pragma once

#include "base/text.h"
#include "runtime/backend.h"

assay_status write_python_ops(text *out, assay_error *error);
assay_status write_python_type_names(text *out, assay_error *error);
assay_status write_op_reference(text *out, assay_error *error);

// For each operand, the TYPE_BITs that a variant takes on the most capable device of its back end.
assay_status find_taken_types(const backend *backend, const op *op, const variant *variant,
                              unsigned types[OP_MAX_OPERANDS], assay_error *error);
