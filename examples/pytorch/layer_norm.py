#@ case      rows=2048 dim=2048 eps=1e-5
#@ in        x f32[rows, dim]
#@ in        weight f32[dim]
#@ in        bias f32[dim]
#@ out       y f32[rows, dim]
#@ reference layer_norm eps=eps

import torch


def layer_norm(x, weight, bias, eps):
    return torch.nn.functional.layer_norm(x, weight.shape, weight, bias, eps)
