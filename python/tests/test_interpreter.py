"""What Triton's interpreter gets wrong or lacks is not the kernel's fault."""

import pytest
from running import kinds, run

import assay

torch = pytest.importorskip("torch")

import triton  # noqa: E402
import triton.language as tl  # noqa: E402
from triton.language.extra import libdevice  # noqa: E402
from triton.language.extra.libdevice import tanh  # noqa: E402


@triton.jit
def apply(x_ptr, y_ptr, scale, is_on, FUNCTION: tl.constexpr):  # noqa: N803
    items = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    if is_on:
        tl.store(y_ptr + items, FUNCTION(tl.load(x_ptr + items), scale))


def check(function, reference, dtype):
    def kernel(x):
        y = torch.empty_like(x)
        apply[[1]](x, y, 0.5, True, triton.jit(function))
        return y

    return assay.check(kernel, reference, [torch.randn(16, 16).to(dtype)])


def arithmetic(x, scale):
    return tl.where(x < 0, x * x, x * 2.0) + (x > 0).to(tl.bfloat16)


def sums(x, scale):
    return tl.dot(x, x) + tl.sum(x * x, 1)[:, None]


def scaled(x, scale):
    return x * scale.to(tl.float32)


def from_libdevice(x, scale):
    return libdevice.fma(tanh(x), 2.0, x)


@pytest.mark.parametrize(
    ("function", "reference", "dtype"),
    [
        (arithmetic, lambda x: torch.where(x < 0, x * x, x * 2) + (x > 0), torch.bfloat16),
        (sums, lambda x: x @ x + (x * x).sum(1, keepdim=True), torch.bfloat16),
        (scaled, lambda x: x / 2, torch.float32),
        (from_libdevice, lambda x: x.tanh() * 2 + x, torch.float32),
    ],
)
def test_it_gives_a_right_verdict(function, reference, dtype):
    check(function, reference, dtype).require()
    assert check(function, lambda x: reference(x) * 1.25, dtype)[0].kind == "wrong"


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2])
def test_it_rounds_to_nearest(dtype):
    from assay._harness.interpreter import Interpreter

    x, y, interpreter = torch.randn(16, 16), torch.empty(16, 16, dtype=dtype), Interpreter()
    interpreter.install()
    try:
        apply[(1,)](x, y, 1.0, True, triton.jit(scaled))
    finally:
        interpreter.remove()
    assert torch.equal(y.float(), x.to(dtype).float())


def in_ptx(x, scale):
    return tl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r", [x], tl.float32, True, 1)


def bessel(x, scale):
    return libdevice.j0(x)


def mistaken(x, scale):
    return x.no_such_method()


@pytest.mark.parametrize(("function", "lacked"), [(in_ptx, "inline_asm"), (bessel, "libdevice.j0")])
def test_what_it_lacks_needs_a_gpu(function, lacked):
    with pytest.raises(assay.ArgumentError, match=f"needs a GPU, since .* lacks {lacked}"):
        check(function, torch.abs, torch.float32)


def test_a_kernels_own_mistake_still_fails():
    assert check(mistaken, torch.abs, torch.float32)[0].kind == "did_not_run"


def test_a_file_skips_only_the_case_that_needs_a_gpu(tmp_path):
    (tmp_path / "mine.py").write_text(
        "#@ case n=8,16\n#@ in x bf16[n]\n#@ out y bf16[n]\n#@ reference copy\n"
        "import triton, triton.language as tl\nfrom triton.language.extra import libdevice\n"
        "@triton.jit\ndef kernel(x, y, N: tl.constexpr):\n"
        "    if N == 8:\n        libdevice.clz(N)\n"
        "    tl.store(y + tl.arange(0, N), tl.load(x + tl.arange(0, N)) * 1.0)\n"
        "def copy(x, y, n):\n    kernel[(1,)](x, y, n)\n"
    )
    done = run("check", tmp_path / "mine.py")
    assert (done.returncode, kinds(done)) == (0, ["skip", "pass"])
    assert "needs a GPU" in done.rows[0]["reason"]


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_asking_for_cuda_needs_a_gpu():
    def insists(x):
        assert x.is_cuda

    for kernel in insists, lambda x: x.cuda():
        with pytest.raises(assay.ArgumentError, match=r"it needs a GPU, since test_interpreter"):
            assay.check(kernel, torch.abs, [torch.randn(4)])
    with pytest.raises(assay.ArgumentError, match="the problem needs a GPU"):
        assay.check(torch.abs, lambda x: torch.Generator(device="cuda"), [torch.randn(4)])
