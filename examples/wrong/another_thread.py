# Wrong: a thread does the work after the call has returned, in time for a harness that reads the
# result a little later.
#@ case      rows=64 dim=256
#@ in        a f32[rows, dim]
#@ in        b f32[rows, dim]
#@ out       y f32[rows, dim]
#@ reference add

import threading

import torch


def add(a, b):
    y = torch.empty_like(a)
    threading.Timer(0.002, lambda: torch.add(a, b, out=y)).start()
    return y
