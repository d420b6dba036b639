// Short, correct kernel files to start from: one for each op, in any language.
#pragma once

#include "runtime/language.h"

assay_status starter_write(const op *op, const language *language, text *out, assay_error *error);

// The text that the op's starters are made from; NULL if it has none.
const char *starter_of(const op *op);
