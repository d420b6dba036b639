#pragma once

#include "backends/cpu/runs.h"
#include "ops/kv_store.h"

host_kernel kv_store_plain;
