#@ case      rows=512 dim=3072
#@ in        gate f32[rows, dim]
#@ in        up f32[rows, dim]
#@ out       y f32[rows, dim]
#@ reference gated_activation activation=silu

import torch


def gated_activation(gate, up):
    return torch.nn.functional.silu(gate) * up
