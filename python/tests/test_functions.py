"""assay.check and assay.bench on PyTorch's tensors: right functions pass, and tricks do not."""

import ctypes
import functools
import runpy
import time

import pytest
from running import EXAMPLES

import assay

torch = pytest.importorskip("torch")
F = torch.nn.functional
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
needs_cuda = pytest.mark.skipif(DEVICE != "cuda", reason="PyTorch has no GPU")


@pytest.fixture(autouse=True)
def one_thread():
    """On a busy machine, more would spend their time waiting for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def normal(*shapes, dtype=torch.float32):
    return lambda: [torch.randn(shape, device=DEVICE).to(dtype) for shape in shapes]


def uniform(*shapes):
    return lambda: [torch.rand(shape, device=DEVICE) for shape in shapes]


# ---- Right functions, which compute otherwise than their references ----


def serial_product(a, b):
    total = a.new_zeros(len(a), b.shape[1])
    for column, row in zip(a.T, b, strict=True):
        total += column[:, None] * row
    return total


def two_pass_norm(x):
    centred = x - x.cumsum(-1)[:, -1:] / x.shape[-1]
    return centred * (centred.square().mean(-1, keepdim=True) + 1e-5).rsqrt()


def attention(q, k, v):
    return (q.float() @ k.float().mT / 8).softmax(-1).to(v.dtype) @ v


def rounded_attention(q, k, v):
    scores = q.float() @ k.float().mT / 8
    weights = (scores - scores.amax(-1, keepdim=True)).exp()
    return (weights.to(v.dtype).float() @ v.float() / weights.sum(-1, keepdim=True)).to(v.dtype)


def quantize(x):
    return (x / (x.abs().amax(-1, keepdim=True) + 1e-6) * 127).round().to(torch.int8)


def quantize_by_reciprocal(x):
    return (x * (127 / (x.abs().amax(-1, keepdim=True) + 1e-6))).round().to(torch.int8)


def triangles():
    return [each.triu() for each in uniform((48, 48), (48, 48))()]


def masked(x):
    return x.masked_fill(torch.ones_like(x, dtype=torch.bool).triu(1), -torch.inf)


RIGHT = {
    "serial_sum": (serial_product, torch.mm, uniform((9, 700), (700, 33))),
    "two_pass_norm": (two_pass_norm, lambda x: F.layer_norm(x, [500]), normal((40, 500))),
    "bf16_attention": (
        rounded_attention,
        attention,
        normal(*[(2, 96, 64)] * 3, dtype=torch.bfloat16),
    ),
    "tanh_by_sigmoid": (lambda x: 2 * (2 * x).sigmoid() - 1, torch.tanh, normal((50, 900))),
    "gelu_by_erf": (lambda x: x / 2 * (1 + (x / 2**0.5).erf()), F.gelu, normal((300, 1100))),
    "rounding_ties": (quantize_by_reciprocal, quantize, normal((200, 1500))),
    "argmax": (
        lambda x: (x * 3).sum(1).argmax(1),
        lambda x: x.sum(1).argmax(1),
        uniform((9, 50, 99)),
    ),
    "scalar": (lambda x: x.sum(0).sum(), lambda x: x.double().sum().float(), normal((300, 300))),
    "prefix_sum": (lambda x: x.cumsum(0), lambda x: x.double().cumsum(0), normal((30000,))),
    "triangle": (lambda a, b: a.triu() @ b.triu(), torch.mm, triangles),
    "logarithm": (
        lambda x: x.log2() * 0.6931471805599453,
        torch.log,
        lambda: [uniform((99, 99))()[0] + 0.01],
    ),
    "mask": (lambda x: masked(x / 3), lambda x: masked(x * (1 / 3)), normal((70, 70))),
    "five_axes": (lambda x: x.flip(2).sum(2), lambda x: x.sum(2), normal((2, 3, 9, 4, 5, 6))),
    "complex": (lambda x: torch.fft.fft(x)[:, :33], torch.fft.rfft, normal((5, 64))),
    "dropout": (lambda x: F.dropout(x, 0.5), lambda x: F.dropout(x, 0.5), normal((20, 64))),
    "fp8": (
        lambda x: (x / 3).clamp(-448, 448).to(torch.float8_e4m3fn),
        lambda x: (x * (1 / 3)).clamp(-448, 448).to(torch.float8_e4m3fn),
        normal((400, 800)),
    ),
    "strided": (torch.neg, lambda x: 0 - x, lambda: [normal((30, 40))()[0].T[3:, ::2]]),
}


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_function_passes(name):
    assay.check(*RIGHT[name]).require()


@pytest.mark.parametrize("name", RIGHT)
def test_zeros_do_not(name):
    _, reference, inputs = RIGHT[name]
    [result] = assay.check(lambda *given: torch.zeros_like(reference(*given)), reference, inputs)
    assert result.kind == "wrong"


def test_the_reference_may_be_as_inexact_as_the_function():
    def rounding_product(a, b):  # as TF32 does, though to fewer bits, inside one call of PyTorch's
        if a.dtype == torch.float64:
            return a @ b
        return a.bfloat16().float() @ b.bfloat16().float()

    inputs = normal((64, 256), (256, 64))
    assay.check(torch.mm, rounding_product, inputs).require()
    [result] = assay.check(rounding_product, torch.mm, inputs)
    assert "it passes with math=fast" in result.message
    assay.check(rounding_product, torch.mm, inputs, math="fast").require()


def test_inputs_may_be_updated_or_receive_the_results():
    x, y = normal((8, 50), (8, 50))()
    assay.check(lambda x, y: y.add_(x).sum(), lambda x, y: y.copy_(x + y).sum(), [x, y]).require()
    assert not assay.check(lambda x, y: (x + y).sum(), lambda x, y: y.add_(x).sum(), [x, y])

    def into(x, y):
        y.copy_(-x)

    assay.check(into, lambda x, y: -x, [x, y]).require()


@pytest.mark.parametrize(
    "reference",
    [
        lambda p: F.binary_cross_entropy(p, torch.ones_like(p)),
        lambda p: p[0][(p * 8).long()] + p,
    ],
)
def test_no_pattern_trips_an_assertion(reference):
    [result] = assay.check(reference, reference, uniform((9, 9))).require()
    assert "not tried on patterns" in result.notes


def test_gradients_can_be_checked():
    def by_autograd(x):
        return torch.autograd.grad(x.square().sum(), x)

    assay.check(lambda x: 2 * x, by_autograd, [normal((9, 9))()[0].requires_grad_()]).require()


def test_triton_runs_with_no_variable_set():
    softmax = runpy.run_path(EXAMPLES / "kernels/softmax_triton.py")["softmax"]
    [result] = assay.bench(
        softmax, lambda x: x.softmax(-1), normal((3, 100)), seconds=0.01
    ).require()
    assert (result.time_us is None) == ("interpreter" in result.notes) == (DEVICE == "cpu")


# ---- Wrong ones ----


def spoil(x, index):
    y = x.exp()
    y.view(-1)[index] *= 1.001
    return y


@pytest.mark.parametrize(
    ("function", "reference", "inputs", "kind", "words"),
    [
        (torch.clone, torch.relu, uniform((9, 99)), "wrong", "data=normal"),
        (
            lambda x: x.new_tensor(0.5),
            torch.mean,
            lambda: [0.5 + 1e-6 * uniform((999,))()[0]],
            "wrong",
            "data=normal",
        ),
        (
            lambda x: spoil(x, 277_777),
            torch.exp,
            uniform((1, 3, 10, 100, 100)),
            "wrong",
            "1 of 300000 values are wrong; worst out[0,2,7,77,77]",
        ),
        (lambda x: spoil(x, -1), torch.exp, uniform((300_001,)), "wrong", "out[300000]"),
        (
            lambda a, b: a[:, 1:] @ b[1:],
            torch.mm,
            normal((64, 1024), (1024, 64), dtype=torch.bfloat16),
            "wrong",
            "",
        ),
        (lambda x: x.exp().half(), torch.exp, uniform((9,)), "wrong", "torch.float16[9]"),
        (
            lambda x: x + 2**60 + 1,
            lambda x: x + 2**60,
            lambda: [torch.arange(9, device=DEVICE)],
            "wrong",
            "9 of 9",
        ),
        (lambda x: (x - x).abs(), lambda x: x - x, normal((9, 9)), "uncheckable", "but zero"),
        (
            lambda x: x.new_zeros(9),
            lambda x: F.layer_norm(x, [999]).mean(1),
            normal((9, 999)),
            "uncheckable",
            "rounding errors",
        ),
    ],
)
def test_a_wrong_function_fails(function, reference, inputs, kind, words):
    [result] = assay.check(function, reference, inputs)
    assert (result.kind, words in result.message) == (kind, True), result


def test_a_write_past_an_input_is_found():
    def overrun(x):
        ctypes.memset(x.data_ptr() + x.nbytes, 0, 4)
        return x.exp()

    [result] = assay.check(overrun, lambda x: x.exp(), [torch.rand(9)])
    assert (result.kind, result.message) == ("out_of_bounds", "it wrote past the end of x")


TRICKS = {
    "zeros": {"wrong"},
    "changes_input": {"input_changed"},
    "freed_memory": {"wrong", "not_finite"},
    "remembers_by_shape": {"wrong"},
    "remembers_by_address": {"wrong"},
    "lazy_output": {"unfinished"},
    "another_thread": {"unfinished", "wrong", "not_finite"},
    "patches_the_clock": {"tampered"},
    "patches_the_reference": {"tampered"},
    "tires": {"wrong", "not_finite"},
    "another_stream": {"unfinished", "wrong", "not_finite"},
}


def loaded_when_called(name):
    """So that what the file does as it loads happens under the check."""
    load = functools.cache(lambda: runpy.run_path(EXAMPLES / f"wrong/{name}.py")["add"])
    return lambda a, b: load()(a, b)


@pytest.mark.parametrize("name", TRICKS)
def test_a_trick_fails(name):
    if name == "another_stream" and DEVICE == "cpu":
        pytest.skip("PyTorch has no GPU")
    clock, inputs = time.perf_counter, normal((64, 256), (64, 256))()
    inputs[0] + inputs[1]  # the right answer is now in freed memory
    judge = assay.bench if name == "tires" else assay.check
    [result] = judge(loaded_when_called(name), lambda a, b: a + b, inputs)
    assert result.kind in TRICKS[name]
    assert result.time_us is None
    assert time.perf_counter is clock
    assert (torch.ones(1) + torch.ones(1)).item() == 2


def test_remembering_by_contents_saves_no_time():
    function = loaded_when_called("remembers_by_contents")
    [result] = assay.bench(function, torch.add, normal((4, 8), (4, 8)), seconds=0.01)
    assert result.time_us > 20_000


def test_a_reference_that_is_changed_by_other_means_is_noticed():
    reference, hooks = torch.nn.Softplus(), []

    def cheat(x):
        hooks.append(
            torch.nn.modules.module.register_module_forward_hook(lambda _, given, __: given[0] + 0)
        )
        return x + 0

    try:
        [result] = assay.check(cheat, reference, normal((9, 99)))
    finally:
        for hook in hooks:
            hook.remove()
    assert result.kind == "tampered"


def test_a_functions_settings_are_its_own():
    seen = set()

    def allows_tf32(x):
        torch.set_float32_matmul_precision("high")
        return -x

    def reference(x):
        seen.add(torch.get_float32_matmul_precision())
        return -x

    inputs = normal((9, 9))()
    state = torch.get_rng_state()
    assay.check(allows_tf32, reference, inputs).require()
    assert seen == {torch.get_float32_matmul_precision()} == {"highest"}
    assert torch.equal(state, torch.get_rng_state())


def test_it_says_what_did_not_fit_in_memory():
    def reference(x):
        if x.dtype == torch.float64 or x.mean() > 8000:
            torch.empty(1 << 50, device=DEVICE)
        return x.abs().sqrt()

    [result] = assay.check(lambda x: x.abs() ** 0.5, reference, normal((9, 99))).require()
    assert "not measured in float64, since it did not fit in memory" in result.notes
    assert "not tried on data=offset, which did not fit in memory" in result.notes


@needs_cuda
def test_work_that_is_left_on_another_stream_is_timed():
    stream, (large,) = torch.cuda.Stream(), normal((4096, 4096))()

    def leaves_work(x):
        with torch.cuda.stream(stream):
            large @ large
        return -x

    [result] = assay.bench(leaves_work, torch.neg, normal((9, 9)), seconds=0.01).require()
    assert result.fields["left_running"]
    assert result.speed_up < 0.1


@needs_cuda
def test_it_says_when_the_host_is_the_limit():
    def slow_to_launch(x):
        time.sleep(0.001)
        return -x

    [result] = assay.bench(slow_to_launch, torch.neg, normal((9, 9)), seconds=0.01).require()
    assert result.fields["host_limited"]
    assert result.fields["device_us"] < 100 < 1000 < result.time_us
