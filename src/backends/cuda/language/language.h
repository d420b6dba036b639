// CUDA as users write it. ../custom.c compiles it.
#pragma once

#include "runtime/language.h"

extern const language cuda_language;

// adapt.c: removes the host functions that NVRTC would refuse: launchers, and `main`. Returns
// whether there were any.
bool cuda_blank_host_code(char *code);

// Fills in an empty entry with the source's only kernel.
assay_status cuda_find_entry(custom_launch *self, assay_error *error);
