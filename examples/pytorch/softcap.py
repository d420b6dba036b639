#@ case      rows=1 dim=262144 cap=30
#@ in        x f32[rows, dim]
#@ out       y f32[rows, dim]
#@ reference softcap cap=cap

import torch


def softcap(x, cap):
    return cap * torch.tanh(x / cap)
