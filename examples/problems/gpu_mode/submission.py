import torch


def custom_kernel(data):
    x, output = data
    return torch.mv(x, x.new_full(x.shape[1:], 1 / x.shape[1]), out=output)
