"""Right: PyTorch's product, and then the division and the softmax in one kernel."""

import torch
import triton
import triton.language as tl


@triton.jit
def softmax_kernel(x_ptr, y_ptr, dim, width: tl.constexpr):
    columns = tl.arange(0, width)
    items = tl.program_id(0) * dim + columns
    x = tl.load(x_ptr + items, mask=columns < dim, other=-float("inf")) / 8
    powers = tl.exp(x - tl.max(x))
    tl.store(y_ptr + items, powers / tl.sum(powers), mask=columns < dim)


class ModelNew(torch.nn.Module):
    def __init__(self, in_features, out_features):
        super().__init__()
        self.linear = torch.nn.Linear(in_features, out_features)

    def forward(self, x):
        logits = self.linear(x)
        y, (rows, dim) = torch.empty_like(logits), logits.shape
        softmax_kernel[(rows,)](logits, y, dim, triton.next_power_of_2(dim))
        return y
