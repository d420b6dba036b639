# On a GPU this is cuBLAS, with TF32 off and sums in float32.
#@ case      m=2048 n=2048 k=2048 type=f32
#@ case      m=4096 n=4096 k=4096 type=bf16
#@ case      m=1 n=16384 k=3072 type=bf16
#@ in        x type[m, k]
#@ in        w type[n, k]
#@ out       y type[m, n]
#@ reference matmul

import torch

torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False


def matmul(x, w):
    return x @ w.T
