#@ case      rows=2048 dim=2048
#@ in        a f32[rows, dim]
#@ in        b f32[rows, dim]
#@ out       y f32[rows, dim]
#@ reference add

import torch


def add(a, b):
    return torch.add(a, b)
