#@ case      rows=2048 dim=2048 eps=1e-6
#@ in        x f32[rows, dim]
#@ in        weight f32[dim]
#@ out       y f32[rows, dim]
#@ reference rms_norm eps=eps

import torch


def rms_norm(x, weight, eps):
    return torch.nn.functional.rms_norm(x, weight.shape, weight, eps)
