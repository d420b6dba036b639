# Both sides are given the cosines and sines.
#@ case      rows=512 heads=16 pairs=64
#@ in        x f32[rows, heads, 2 * pairs]
#@ in        cos f32[rows, pairs]
#@ in        sin f32[rows, pairs]
#@ out       y f32[rows, heads, 2 * pairs]
#@ reference rope

import torch


def rope(x, cos, sin):
    first, second = x.chunk(2, -1)
    cos, sin = cos[:, None], sin[:, None]
    return torch.cat([first * cos - second * sin, first * sin + second * cos], -1)
