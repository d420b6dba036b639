// The ops of this back end, each with its list of variants.
#pragma once

#include "runtime/backend.h"

#define METAL_OPS(X)

METAL_OPS(DECLARE_VARIANTS)
