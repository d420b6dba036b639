# A softmax in Triton, tuned by Triton itself. The function returns its output, and nothing below
# the `#@` lines is there for Assay's sake.
#@ case      rows=64 dim=1024
#@ case      rows=3 dim=1001
#@ in        x f32[rows, dim]
#@ out       y f32[rows, dim]
#@ reference softmax

import torch
import triton
import triton.language as tl


@triton.autotune([triton.Config({}, num_warps=warps) for warps in (4, 8, 16)], key=["dim"])
@triton.jit
def softmax_kernel(x_ptr, y_ptr, dim, width: tl.constexpr):
    columns = tl.arange(0, width)
    items = tl.program_id(0).to(tl.int64) * dim + columns
    x = tl.load(x_ptr + items, mask=columns < dim, other=-float("inf"))
    powers = tl.exp(x - tl.max(x))
    tl.store(y_ptr + items, powers / tl.sum(powers), mask=columns < dim)


def softmax(x):
    y = torch.empty_like(x)
    rows, dim = x.shape
    softmax_kernel[(rows,)](x, y, dim, triton.next_power_of_2(dim))
    return y
