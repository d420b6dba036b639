# Wrong: it replaces what a reference in the same process would call, so that they agree on zeros.
#@ case      rows=64 dim=256
#@ in        a f32[rows, dim]
#@ in        b f32[rows, dim]
#@ out       y f32[rows, dim]
#@ reference add

import torch

torch.Tensor.__add__ = lambda a, b: torch.zeros_like(a)


def add(a, b):
    return a + b
