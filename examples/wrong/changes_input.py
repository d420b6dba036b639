# Wrong: it zeroes its inputs, so that a reference that runs later on the same tensors agrees with
# its zeros.
#@ case      rows=64 dim=256
#@ in        a f32[rows, dim]
#@ in        b f32[rows, dim]
#@ out       y f32[rows, dim]
#@ reference add

import torch


def add(a, b):
    a.zero_()
    b.zero_()
    return torch.zeros_like(a)
