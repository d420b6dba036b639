import triton
import triton.language as tl


@triton.jit
def rms_norm_kernel(x_ptr, weight_ptr, y_ptr, dim, eps, width: tl.constexpr):
    columns = tl.arange(0, width)
    items, inside = tl.program_id(0) * dim + columns, columns < dim
    x = tl.load(x_ptr + items, mask=inside, other=0.0).to(tl.float32)
    weight = tl.load(weight_ptr + columns, mask=inside).to(tl.float32)
    tl.store(y_ptr + items, x / tl.sqrt(tl.sum(x * x) / dim + eps) * weight, mask=inside)


def run(x, weight, eps, y):
    rows, dim = x.shape
    rms_norm_kernel[(rows,)](x, weight, y, dim, eps, triton.next_power_of_2(dim))
