#@ case      rows=2048 dim=2048
#@ in        x f32[rows, dim]
#@ out       y f32[rows, dim]
#@ reference softmax

import torch


def softmax(x):
    return torch.softmax(x, -1)
