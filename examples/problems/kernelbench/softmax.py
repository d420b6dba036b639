"""A problem in KernelBench's format: a linear layer, and a softmax of many columns."""

import torch

batch_size = 8
in_features = 64
out_features = 16384


class Model(torch.nn.Module):
    def __init__(self, in_features, out_features):
        super().__init__()
        self.linear = torch.nn.Linear(in_features, out_features)

    def forward(self, x):
        return torch.softmax(self.linear(x) / 8, dim=1)


def get_inputs():
    return [torch.rand(batch_size, in_features)]


def get_init_inputs():
    return [in_features, out_features]
