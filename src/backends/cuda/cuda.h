#pragma once

#include "runtime/backend.h"

extern const backend cuda_backend;

extern const variant cuda_matmul_variants[], cuda_norm_variants[], cuda_add_variants[],
    cuda_copy_variants[], cuda_probes[];
