#@ case      rows=512 dim=3072
#@ in        x f32[rows, dim]
#@ out       y f32[rows, dim]
#@ reference gelu

import torch


def gelu(x):
    return torch.nn.functional.gelu(x, approximate="tanh")
