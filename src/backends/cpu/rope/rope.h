#pragma once

#include "backends/cpu/runs.h"
#include "ops/rope.h"

host_kernel rope_plain;
