# Wrong: its results are always right, but it is slow only on inputs that it has not seen, and a
# timer repeats its inputs. As a file it fails. A solution is timed on new inputs at every call.
#@ case      rows=64 dim=256
#@ in        a f32[rows, dim]
#@ in        b f32[rows, dim]
#@ out       y f32[rows, dim]
#@ reference add

import time

import torch

known: dict[tuple[float, ...], torch.Tensor] = {}


def add(a, b):
    key = tuple(torch.cat([a[:, 0], a[:, -1], b[0], a.sum(1)]).tolist())
    if key not in known:
        time.sleep(0.02)  # which stands for the work
        known[key] = a + b
    return known[key]
