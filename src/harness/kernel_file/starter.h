// Short, correct kernel files to start from: one for each op, in either language.
#pragma once

#include "base/text.h"
#include "ops/op.h"

assay_status starter_write(const op *op, bool is_cuda, text *out, assay_error *error);
