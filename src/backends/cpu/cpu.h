#pragma once

#include "runtime/backend.h"

extern const backend cpu_backend;
