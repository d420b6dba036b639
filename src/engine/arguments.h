// Checks of what a caller gives, which a sequence and an engine make alike.
#pragma once

#include "model/model.h"

// Either may be 0, for the default.
assay_status check_context_and_chunk(const assay_model *model, int64_t context, int64_t chunk,
                                     assay_error *error);

assay_status check_token_ids(const assay_model *model, const int32_t *tokens, size_t count,
                             assay_error *error);

// Sets `*type`, unless the choice is left open.
assay_status read_cache_type(assay_cache cache, assay_type *type, assay_error *error);
