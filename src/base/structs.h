// Public structs that carry their size, so that they can grow.
//
// A new field must begin at or past the struct's old size. In the padding at its end, an older
// program would pass whatever happened to lie there.
#pragma once

#include "base/error.h"

enum { STRUCT_MAX_BYTES = 2048 };

assay_status struct_refuse_size(size_t bytes, assay_error *error);

// Copies `*source`, of `source_bytes`, into a struct of ours that may be larger or smaller. Fails
// if the caller, built against a newer version, has set a field that this one does not know.
assay_status struct_read(const void *source, size_t source_bytes, void *ours, size_t our_bytes,
                         assay_error *error);

// The reverse, for a struct that begins with its uint32_t size: fields that we lack are zeroed.
assay_status struct_write(void *target, const void *ours, size_t our_bytes, assay_error *error);
