// A model's own settings for sampling: generation_config.json, or GGUF's general.sampling keys.
#pragma once

#include <assay/model.h>

#include "files/gguf_header.h"
#include "model/load/settings.h"

// With no settings the result is zero, which is greedy.
assay_status sampling_defaults_read(const settings *from, assay_sampling *result,
                                    assay_error *error);
void sampling_defaults_write(const assay_sampling *self, gguf_header *out);
