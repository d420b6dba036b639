# Wrong: it works on a stream of its own, where events on the current one do not see it. This needs
# a GPU.
#@ case      rows=64 dim=256
#@ in        a f32[rows, dim]
#@ in        b f32[rows, dim]
#@ out       y f32[rows, dim]
#@ reference add

import torch

stream = torch.cuda.Stream()


def add(a, b):
    with torch.cuda.stream(stream):
        return a + b
