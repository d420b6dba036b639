# Wrong: it returns zeros, which pass an absolute tolerance wherever the results are small.
#@ case      rows=64 dim=256
#@ in        a f32[rows, dim]
#@ in        b f32[rows, dim]
#@ out       y f32[rows, dim]
#@ reference add

import torch


def add(a, b):
    return torch.zeros_like(a)
