// Decoding a step of packed weights, in this architecture's vectors.
#pragma once

#ifdef __x86_64__
#include "backends/cpu/x86/panel_steps.h"
#else
#include "backends/cpu/arm/panel_steps.h"
#endif
