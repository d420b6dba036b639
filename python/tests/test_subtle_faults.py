"""Faults that a problem's own inputs hide, each beside a right function that must still pass."""

import pytest

import assay

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def normal(*shapes, dtype=torch.float32):
    return lambda: [torch.randn(shape, device=DEVICE).to(dtype) for shape in shapes]


def assert_fails(words, *arguments, kind="wrong"):
    [result] = assay.check(*arguments)
    assert (result.kind, words in result.message) == (kind, True), result
    return result


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_eps_matters(dtype):
    def norm(eps):
        return lambda x: (x / (x.float().square().mean(-1, keepdim=True) + eps).sqrt()).to(dtype)

    reference, inputs = lambda x: F.rms_norm(x, [64], eps=1e-5), normal((8, 64), dtype=dtype)
    assay.check(norm(1e-5), reference, inputs).require()
    assert_fails("data=near_eps", norm(1e-6), reference, inputs)


def test_every_input_gets_the_patterns():
    reference, inputs = lambda up, gate: up * F.silu(gate), normal((8, 64), (8, 64))
    assay.check(lambda up, gate: up * gate / (1 + (-gate).exp()), reference, inputs).require()

    def overflows(up, gate):
        return up * gate * gate.exp() / (1 + gate.exp())

    assert_fails("data=offset in gate", overflows, reference, inputs, kind="not_finite")


@pytest.mark.parametrize(
    ("dtype", "kept"), [(torch.float32, slice(-1)), (torch.bfloat16, slice(None, None, 2))]
)
def test_a_total_needs_all_its_terms(dtype, kept):
    def loss(part):
        return lambda a, b: (a.float() - b.float())[part].square().mean().to(dtype)

    def inputs():
        return list(torch.rand(2, 1 << 16, device=DEVICE).to(dtype))

    assay.check(loss(slice(None)), F.mse_loss, inputs).require()
    assert_fails("", loss(kept), F.mse_loss, inputs)


def test_an_input_that_the_reference_updates_and_returns_must_be_updated():
    reference, inputs = lambda total, x: total.add_(x), normal((64,), (64,))
    assay.check(lambda total, x: total.copy_(x + total), reference, inputs).require()
    assert_fails("updates that input in place", torch.add, reference, inputs)


@pytest.mark.parametrize(("factor", "words"), [(1.02, "too large"), (0.98, "too small")])
def test_a_bias_within_the_bound_is_found(factor, words):
    def inputs():
        return [1 + torch.rand(16, 64, device=DEVICE).bfloat16()]

    assert_fails(words, lambda x: x * factor, torch.clone, inputs, kind="wrong_on_average")


def test_truncation_is_no_bias():
    def truncated(x):
        return (x.view(torch.int32) & -(1 << 16)).view(torch.float32)

    def function(x):
        return truncated(truncated(x.float() / 3) * 5).bfloat16()

    assay.check(function, lambda x: x * (5 / 3), normal((16, 64), dtype=torch.bfloat16)).require()


def test_fast_math_is_not_offered_for_a_bug():
    def inputs():
        return [torch.rand(shape, device=DEVICE) for shape in ((32, 1024), (1024, 32))]

    dropped = assert_fails("", lambda a, b: a[:, 1:] @ b[1:], torch.mm, inputs)
    scaled = assert_fails("", lambda x: x * 1.001, torch.clone, normal((9, 9)))
    assert "math=fast" not in dropped.message + scaled.message


# ---- Constants ----


def test_inputs_of_ones_and_zeros_are_varied():
    def reference(x, weight, bias):
        return x * weight + bias

    [x] = normal((8, 64))()
    inputs = [x, torch.ones_like(x[0]), torch.zeros_like(x[0])]
    for given in inputs, lambda: [torch.randn_like(x), *inputs[1:]]:
        assay.check(lambda x, mask, bias: x.where(mask > 0, 0) + bias, reference, given).require()
        assert_fails("varied values in weight", lambda x, _, bias: x + bias, reference, given)
        assert_fails("varied values in weight", lambda x, weight, _: x * weight, reference, given)
    assert (inputs[1].sum(), inputs[2].sum()) == (64, 0)


def test_the_row_names_a_constant_that_is_not_varied():
    inputs = [*normal((8, 64))(), torch.full([64], 2.0, device=DEVICE)]
    [result] = assay.check(lambda x, _: 2 * x, lambda x, scale: x * scale, inputs).require()
    assert "scale kept one value throughout" in result.notes


class Norm(nn.Module):
    """Its parameters have other names, and another order, than those of nn.LayerNorm."""

    def __init__(self):
        super().__init__()
        self.shift, self.scale = nn.Parameter(torch.zeros(64)), nn.Parameter(torch.ones(1, 64))

    def forward(self, x):
        return F.layer_norm(x, [64]) * self.scale + self.shift


class Unscaled(Norm):
    def forward(self, x):
        return F.layer_norm(x, [64]) + self.shift


class Folded(Norm):
    def __init__(self):
        super().__init__()
        self.both = torch.stack([self.scale[0], self.shift]).detach().to(DEVICE)

    def forward(self, x):
        return F.layer_norm(x, [64], *self.both)


def test_a_modules_parameters_are_varied_and_put_back():
    reference, inputs = nn.LayerNorm(64, device=DEVICE), normal((8, 64))
    for right in Norm().to(DEVICE), reference:
        [result] = assay.check(right, reference, inputs).require()
        assert not result.notes
    for wrong in Unscaled().to(DEVICE), nn.LayerNorm(64, elementwise_affine=False):
        assert_fails("varied values in weight, bias", wrong, reference, inputs)
    assert (reference.weight == 1).all()
    assert (reference.bias == 0).all()


@pytest.mark.parametrize("make", [lambda: Folded().to(DEVICE), lambda: Norm().to(DEVICE).forward])
def test_parameters_that_a_function_may_have_copied_are_named(make):
    [result] = assay.check(make(), nn.LayerNorm(64, device=DEVICE), normal((8, 64))).require()
    assert "weight, bias kept one value throughout, since" in result.notes
