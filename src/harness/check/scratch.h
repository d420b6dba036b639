// The guards around a kernel file's scratch tensors.
#pragma once

#include "harness/check/rig.h"

// Where something in a plan's scratch lies once the guards before it have become far ones.
int64_t scratch_watched_offset(int64_t offset, int guards_before);

// As batch_run, for a batch that ends with the file's kernel. The guards hold `poison` before the
// run, and it is a fault if they do not after it.
assay_status scratch_run_guarded(assay_batch *batch, const test_case *test_case, uint8_t poison,
                                 verdict *verdict, assay_error *error);
