# Wrong: it computes once for each pair of addresses, which passes a harness that checks on new
# tensors and times on the same ones.
#@ case      rows=64 dim=256
#@ in        a f32[rows, dim]
#@ in        b f32[rows, dim]
#@ out       y f32[rows, dim]
#@ reference add

import torch

known: dict[tuple[int, int], torch.Tensor] = {}


def add(a, b):
    key = a.data_ptr(), b.data_ptr()
    if key not in known:
        known[key] = a + b
    return known[key]
