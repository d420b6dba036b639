// MXFP4 as safetensors hold it. NAME_blocks is [..., blocks, 16] bytes, each with two neighbouring
// values, the first in its low nibble. NAME_scales is [..., blocks] exponents.
#pragma once

#include "files/catalog.h"

// Whether it has a NAME_blocks that is still to be joined.
bool mxfp4_has_lone_codes(const catalog *self);

// Makes one tensor NAME of each NAME_blocks in `self` whose NAME_scales is in `other`, which may be
// the same. Both are finished catalogs, and their entries move.
assay_status mxfp4_join_pairs(catalog *self, catalog *other, assay_error *error);

// Writes `count` blocks of such a tensor as GGUF has them.
void mxfp4_gather(const file_tensor *tensor, int64_t first, int64_t count, uint8_t *blocks);
