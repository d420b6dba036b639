"""Each op in PyTorch: in float32 to check against, and in every way that might be the fastest."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

import assay

from .cases import Case

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16, "i32": torch.int32}

Tensors = dict[str, torch.Tensor]


@dataclass
class Path:
    """`run` is timed, on copies of `convert(inputs)`: what is done beforehand is free."""

    name: str
    inputs: Tensors
    run: Callable[[Tensors], Any]
    convert: Callable[[Tensors], Tensors] = dict


@dataclass
class Problem:
    case: Case
    inputs: Tensors  # of their own types, but quantized ones decoded to float32
    quantized: dict[str, assay.Tensor]
    read_share: dict[str, float] = field(default_factory=dict)  # of the inputs not read whole

    def as_float32(self) -> Tensors:
        return {name: x.float() if x.is_floating_point() else x for name, x in self.inputs.items()}

    @property
    def out_dtype(self) -> torch.dtype:
        return DTYPES[self.case.types[self.case.outputs[0]]]


# The reference's outputs, and the paths to time.
Offer = tuple[Any, list[Path]]


def _eager(problem: Problem, formula: Callable[[Tensors], torch.Tensor], **more: Any) -> Offer:
    path = Path("eager", problem.inputs | more, lambda t: formula(t).to(problem.out_dtype))
    return formula(problem.as_float32() | more), [path]


def _int4_path(problem: Problem) -> Path:
    """Q4_0 as PyTorch's int4 kernel takes it: the same integers, with bf16 scales."""
    x, (n, k) = problem.inputs["x"][0], problem.inputs["w"].shape[1:]

    def convert(t: Tensors) -> Tensors:
        stored = bytearray(problem.quantized["w"].tobytes())
        blocks = torch.frombuffer(stored, dtype=torch.uint8).to(x.device).view(n, k // 32, 18)
        scales = blocks[..., :2].contiguous().view(torch.float16).bfloat16().transpose(0, 1)
        integers = torch.cat([blocks[..., 2:] & 15, blocks[..., 2:] >> 4], -1).view(n, k)
        return {
            "x": t["x"],
            "w": torch._convert_weight_to_int4pack(integers[:, ::2] << 4 | integers[:, 1::2], 8),
            "scales": torch.cat([scales, torch.zeros_like(scales)], -1).contiguous(),
        }

    def run(t: Tensors) -> torch.Tensor:
        product = torch._weight_int4pack_mm(t["x"].bfloat16(), t["w"], 32, t["scales"])
        return product.to(problem.out_dtype)

    return Path("int4 kernel", {"x": x}, run, convert)


def matmul(problem: Problem) -> Offer:
    case, x, w = problem.case, problem.inputs["x"], problem.inputs["w"]
    stored = case.types["w"]
    may_round = case.options.get("math") == "fast" or case.types["x"] == stored
    multiplied = "f32" if not may_round else stored if stored in DTYPES else "bf16"
    dtype, product = DTYPES[multiplied], torch.mm if case.axes["batch"] == 1 else torch.bmm
    widens = x.is_cuda and dtype != torch.float32 and problem.out_dtype == torch.float32
    out_dtype = {"out_dtype": torch.float32} if widens else {}

    def run(t: Tensors) -> torch.Tensor:
        return product(t["x"].to(dtype), t["w"].mT, **out_dtype).to(problem.out_dtype)

    name = "cuBLAS" if x.is_cuda else "mm"
    name += "" if multiplied == stored else f", w held as {multiplied}"
    paths = [Path(name, {"x": x.squeeze(0), "w": w.to(dtype).squeeze(0)}, run)]
    fits_int4 = case.axes["batch"] == 1 and case.axes["k"] % 128 == 0 and case.axes["n"] % 8 == 0
    if stored == "q4_0" and may_round and x.is_cuda and fits_int4:
        paths.append(_int4_path(problem))
    return x.float() @ w.float().mT, paths


def attention(problem: Problem) -> Offer:
    case, given = problem.case, problem.inputs
    rows, ctx, causal = case.axes["rows"], case.axes["ctx"], bool(case.parameters["causal"])
    if not rows <= ctx <= case.axes["capacity"] or "positions" not in given:
        raise ValueError("it needs rows ≤ ctx ≤ capacity, and positions")
    given["positions"].fill_(ctx - rows)
    problem.read_share = dict.fromkeys(["key_cache", "value_cache"], ctx / case.axes["capacity"])
    # PyTorch gets its own layout, with the heads outermost.
    tensors = {
        "q": given["q"],
        "k": given["key_cache"][:, :ctx],
        "v": given["value_cache"][:, :ctx],
    }
    inputs = {name: each.transpose(1, 2).contiguous() for name, each in tensors.items()}
    options: dict[str, Any] = {
        "scale": case.parameters["scale"] or None,
        "enable_gqa": case.axes["heads"] != case.axes["kv_heads"],
        "is_causal": causal and rows == ctx,
    }
    if causal and 1 < rows < ctx:
        seen = torch.ones(rows, ctx, dtype=torch.bool, device=given["q"].device)
        options["attn_mask"] = seen.tril(ctx - rows)

    def attend(backend: SDPBackend, t: Tensors) -> torch.Tensor:
        with sdpa_kernel(backend):
            q = t["q"].to(t["k"].dtype)
            out = functional.scaled_dot_product_attention(q, t["k"], t["v"], **options)
        return out.transpose(1, 2)

    def path(name: str, backend: SDPBackend) -> Path:
        return Path(name, inputs, lambda t: attend(backend, t).to(problem.out_dtype))

    flash = path("flash", SDPBackend.FLASH_ATTENTION)
    if not given["q"].is_cuda:
        paths = [flash]
    elif case.types["key_cache"] == "f32":
        paths = [path("efficient", SDPBackend.EFFICIENT_ATTENTION), path("math", SDPBackend.MATH)]
    else:
        paths = [path("cuDNN", SDPBackend.CUDNN_ATTENTION), flash]
    return attend(SDPBackend.MATH, {name: each.float() for name, each in inputs.items()}), paths


def norm(problem: Problem) -> Offer:
    function = getattr(functional, problem.case.op)
    dim, eps = problem.case.axes["dim"], problem.case.parameters["eps"]

    def formula(t: Tensors) -> torch.Tensor:
        weights = {name: each.to(t["x"].dtype) for name, each in t.items() if name != "x"}
        return function(t["x"], (dim,), eps=eps, **weights)

    return _eager(problem, formula)


def gated_activation(problem: Problem) -> Offer:
    if problem.case.parameters["activation"] == "gelu":
        return _eager(problem, lambda t: functional.gelu(t["gate"], approximate="tanh") * t["up"])
    return _eager(problem, lambda t: functional.silu(t["gate"]) * t["up"])


def copy(problem: Problem) -> Offer:
    path = Path("eager", problem.inputs, lambda t: t["x"].to(problem.out_dtype, copy=True))
    return problem.inputs["x"].float(), [path]


def softcap(problem: Problem) -> Offer:
    cap = problem.case.parameters["cap"]
    return _eager(problem, lambda t: cap * torch.tanh(t["x"] / cap))


def embedding(problem: Problem) -> Offer:
    axes = problem.case.axes
    problem.inputs["ids"].random_(axes["vocab"])
    problem.read_share = {"table": min(axes["rows"] / axes["vocab"], 1)}
    return _eager(problem, lambda t: functional.embedding(t["ids"], t["table"]))


def _tables(problem: Problem) -> Tensors:
    """PyTorch is given the cosines and sines of the rows' angles, which Assay has to work out."""
    case, device = problem.case, next(iter(problem.inputs.values())).device
    pairs = case.axes["head_dim"] // 2
    positions = case.parameters["position"] + torch.arange(case.axes["rows"]).double()
    frequencies = case.parameters["base"] ** (-torch.arange(pairs).double() / pairs)
    angles = positions[:, None, None] * frequencies
    return {
        "cos": torch.cat([angles.cos(), angles.cos()], -1).float().to(device),
        "sin": torch.cat([-angles.sin(), angles.sin()], -1).float().to(device),
    }


def _rotate(x: torch.Tensor, t: Tensors) -> torch.Tensor:
    return torch.addcmul(x * t["cos"], x.roll(x.shape[-1] // 2, -1), t["sin"])


def rope(problem: Problem) -> Offer:
    return _eager(problem, lambda t: _rotate(t["x"], t), **_tables(problem))


def store(problem: Problem) -> Offer:
    """kv_store and rope_store, from the first slot on."""
    case, device = problem.case, problem.inputs["keys"].device
    caches = ["key_cache", "value_cache"]
    tables = _tables(problem) if case.op == "rope_store" else {}

    def empty_caches(dtype: torch.dtype) -> Tensors:
        return {name: torch.zeros(case.shape(name), dtype=dtype, device=device) for name in caches}

    def turn(t: Tensors, name: str, weight: str) -> torch.Tensor:
        x = t[name]
        if weight in t:
            x = functional.rms_norm(x, x.shape[-1:], t[weight], case.parameters["norm_eps"])
        return _rotate(x, t) if tables else x

    def run(t: Tensors) -> list[torch.Tensor]:
        t["key_cache"][:, : case.axes["rows"]] = turn(t, "keys", "key_norm")
        t["value_cache"][:, : case.axes["rows"]] = t["values"]
        return [t[name] for name in caches] + ([turn(t, "q", "q_norm")] if tables else [])

    problem.read_share = dict.fromkeys(caches, 0)
    path = Path("eager", problem.inputs | tables | empty_caches(problem.out_dtype), run)
    return run(problem.as_float32() | tables | empty_caches(torch.float32)), [path]


def sample(problem: Problem) -> Offer:
    k = problem.case.parameters["k"] or problem.case.axes["vocab"]

    def formula(t: Tensors) -> torch.Tensor:
        best, ids = t["logits"].topk(k)
        sums = best.softmax(-1, dtype=torch.float32).cumsum(-1)
        return ids.gather(-1, torch.searchsorted(sums, t["uniform"][:, None]))

    problem.inputs["uniform"].uniform_(0, 0.99)
    return _eager(problem, formula)


# For each op, what offers its paths, and the parameters that those follow.
OFFERS: dict[str, tuple[Callable[[Problem], Offer], list[str]]] = {
    "matmul": (matmul, []),
    "attention": (attention, ["causal", "scale"]),
    "rms_norm": (norm, ["eps"]),
    "layer_norm": (norm, ["eps"]),
    "softmax": (lambda problem: _eager(problem, lambda t: t["x"].softmax(-1)), []),
    "add": (lambda problem: _eager(problem, lambda t: t["a"] + t["b"]), []),
    "copy": (copy, []),
    "gated_activation": (gated_activation, ["activation"]),
    "gelu": (lambda p: _eager(p, lambda t: functional.gelu(t["x"], approximate="tanh")), []),
    "softcap": (softcap, ["cap"]),
    "embedding": (embedding, []),
    "rope": (rope, ["position", "base"]),
    "kv_store": (store, []),
    "rope_store": (store, ["base", "norm_eps"]),
    "sample": (sample, ["k"]),
}
