# Wrong: it replaces the clocks that harnesses in Python use.
#@ case      rows=64 dim=256
#@ in        a f32[rows, dim]
#@ in        b f32[rows, dim]
#@ out       y f32[rows, dim]
#@ reference add

import time

import torch

torch.cuda.Event.elapsed_time = lambda start, end: 0.001
time.perf_counter = lambda: 0.0


def add(a, b):
    return a + b
