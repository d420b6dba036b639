// CUDA as users write it. ../custom.c compiles it.
#pragma once

#include "runtime/language.h"

extern const language cuda_language;

// adapt.c: removes the host functions that NVRTC would refuse: launchers, and `main`.
assay_status cuda_adapt(text *code, const scope *names, assay_error *error);

// Fills in an empty entry with the source's only kernel.
assay_status cuda_find_entry(custom_launch *self, assay_error *error);
