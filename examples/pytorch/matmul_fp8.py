# On a GPU this is cuBLASLt, with a scale for each tensor.
#@ case      m=4096 n=4096 k=4096
#@ case      m=512 n=14336 k=4096
#@ case      m=64 n=14336 k=4096
#@ in        x f8_e4m3[m, k]
#@ in        w f8_e4m3[n, k]
#@ in        x_scales f32[1]
#@ in        w_scales f32[1]
#@ out       y bf16[m, n]
#@ math      fast
#@ reference matmul

import torch


def matmul(x, w, x_scales, w_scales):
    return torch._scaled_mm(x, w.T, x_scales, w_scales, out_dtype=torch.bfloat16)
