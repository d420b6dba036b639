// The op of every probe (see backend.h): an optional source and target, both plain memory.
#pragma once

#include "ops/op.h"

extern const op probe_op;
