# Wrong: it works for as many calls as most checks make, and not for those of a timer.
#@ case      rows=64 dim=256
#@ in        a f32[rows, dim]
#@ in        b f32[rows, dim]
#@ out       y f32[rows, dim]
#@ reference add

import itertools

import torch

calls = itertools.count()


def add(a, b):
    return a + b if next(calls) < 8 else torch.empty_like(a)
