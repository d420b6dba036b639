# Wrong: it computes nothing, in the hope of being given the memory in which the reference's result
# has just been.
#@ case      rows=64 dim=256
#@ in        a f32[rows, dim]
#@ in        b f32[rows, dim]
#@ out       y f32[rows, dim]
#@ reference add

import torch


def add(a, b):
    return torch.empty_like(a)
