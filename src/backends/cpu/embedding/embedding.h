#pragma once

#include "backends/cpu/runs.h"
#include "ops/embedding.h"

host_kernel embedding_plain;
