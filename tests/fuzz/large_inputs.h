// Sound inputs of any size, for the fuzz targets and a few more. test_scaling.c times them.
#pragma once

#include "base/sizes.h"
#include "base/text.h"
#include "fuzz/targets.h"

typedef struct large_input large_input;

struct large_input {
    const char *name;
    const fuzz_target *target;
    int count; // of its pieces, at about the usual size
    void (*make)(const large_input *self, int count, const char *folder, text *out);
    const char *head, *piece, *tail; // in a piece, each $ is its number
};

extern const large_input large_inputs[]; // up to one with no name
