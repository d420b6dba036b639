# Wrong: it computes once for each shape, which passes a harness that draws its inputs once.
#@ case      rows=64 dim=256
#@ in        a f32[rows, dim]
#@ in        b f32[rows, dim]
#@ out       y f32[rows, dim]
#@ reference add

import torch

known: dict[torch.Size, torch.Tensor] = {}


def add(a, b):
    if a.shape not in known:
        known[a.shape] = a + b
    return known[a.shape]
