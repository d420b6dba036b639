#@ case      rows=2048 dim=2048
#@ in        x f32[rows, dim]
#@ out       y bf16[rows, dim]
#@ reference copy

import torch


def copy(x):
    return x.to(torch.bfloat16)
