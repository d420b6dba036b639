"""Writes the values that tie each op's float64 reference to PyTorch.

    pip install torch
    python scripts/make_reference_fixtures.py

To cover a new op, write a function that returns a Case, and call it in `cases`. Operands and
parameters go by the names that `assay list OP` shows.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch.nn import functional

FIXTURE = Path(__file__).resolve().parent.parent / "tests" / "data" / "references.txt"
VALUES_PER_LINE = 4
TYPES = {torch.float64: "f32", torch.float16: "f16", torch.int64: "i32"}
SCALE_BLOCK = 128


@dataclass
class Case:
    op: str
    tensors: dict[str, torch.Tensor | None]  # inputs and outputs; None for one left out
    parameters: dict[str, float]  # 0 asks for the default
    before: dict[str, torch.Tensor] = field(default_factory=dict)  # outputs that the op updates
    in_f8: tuple[str, ...] = ()  # tensors of f8_e4m3; an output is given before its rounding


def random(*shape: int, mean: float = 0) -> torch.Tensor:
    """Float64 values that float32 holds exactly, since the references read their inputs so."""
    return (torch.randn(shape) + mean).double()


def as_float32(value: float) -> float:
    return float(torch.tensor(value, dtype=torch.float32))


def matmul(
    x: torch.Tensor, w: torch.Tensor, bias: torch.Tensor | None = None, softcap: float = 0
) -> Case:
    out = x @ w.mT
    if bias is not None:
        out = out + bias
    if softcap:
        out = softcap * torch.tanh(out / softcap)
    return Case("matmul", {"x": x, "w": w, "bias": bias, "out": out}, {"softcap": softcap})


def fused_matmul(x: torch.Tensor, w: torch.Tensor, gate: int = 0, norm_eps: float = 0) -> Case:
    """A norm and a bias; then a gate between the two halves of w, or else a residual."""
    norm_weight, bias = random(x.shape[-1]), random(len(w))
    normed = functional.rms_norm(x, x.shape[-1:], norm_weight, norm_eps or as_float32(1e-6))
    out = functional.linear(normed, w, bias)
    residual = None if gate else random(*out.shape)
    if gate:
        opening, up = out.chunk(2, -1)
        out = gated_activation(opening, up, gate - 1).tensors["out"]
        order = torch.arange(len(w)).view(2, -1, 8).transpose(0, 1).flatten()
        w, bias = w[order], bias[order]
    tensors = {"x": x, "w": w, "bias": bias, "norm_weight": norm_weight, "residual": residual}
    tensors["out"] = out if gate else out + residual
    return Case("matmul", tensors, {"gate": gate, "norm_eps": norm_eps})


def over_scales(
    x: torch.Tensor, span: int, stored: torch.Tensor | None
) -> tuple[torch.Tensor, torch.Tensor]:
    runs = x.split(span, -1)
    scales = torch.stack([run.abs().amax(-1) / 448 for run in runs], -1)
    scales = scales if stored is None else stored.expand_as(scales)
    return torch.cat([run / scales[..., i, None] for i, run in enumerate(runs)], -1), scales


def quantize_rows(x: torch.Tensor, span: int, stored: torch.Tensor | None = None) -> Case:
    weight = random(x.shape[-1])
    out, scales = over_scales(rms_norm(x, weight).tensors["out"], span, stored)
    tensors = {"x": x, "norm_weight": weight, "stored_scale": stored, "scales": scales}
    return Case("quantize_rows", tensors | {"out": out.clamp(-448, 448)}, {}, in_f8=("out",))


def scaled_matmul(m: int, n: int, k: int) -> Case:
    """Scales for groups of x and for blocks of w, and then for groups of the result."""
    x, w = (random(rows, k).to(torch.float8_e4m3fn).double() for rows in (m, n))
    groups = -(-k // SCALE_BLOCK)
    of_x, of_w = random(m, groups), random(-(-n // SCALE_BLOCK), groups)
    blocks = of_w.repeat_interleave(SCALE_BLOCK, 0).repeat_interleave(SCALE_BLOCK, 1)[:n, :k]
    product = (x * of_x.repeat_interleave(SCALE_BLOCK, 1)[:, :k]) @ (w * blocks).T
    out, scales = over_scales(product, SCALE_BLOCK, None)
    tensors = {"x": x, "w": w, "x_scales": of_x, "w_scales": of_w, "out": out, "out_scales": scales}
    return Case("matmul", tensors, {}, in_f8=("x", "w", "out"))


def rms_norm_with_residual(x: torch.Tensor, weight: torch.Tensor, scale: float = 0) -> Case:
    case, residual = rms_norm(x, weight), random(*x.shape)
    case.tensors |= {"residual": residual, "out": (residual + case.tensors["out"]) * (scale or 1)}
    case.parameters |= {"scale": scale} if scale else {}
    return case


def rms_norm(x: torch.Tensor, weight: torch.Tensor | None = None, eps: float = 0) -> Case:
    out = functional.rms_norm(x, x.shape[-1:], weight, eps or as_float32(1e-6))
    return Case("rms_norm", {"x": x, "weight": weight, "out": out}, {"eps": eps})


def layer_norm(
    x: torch.Tensor,
    weight: torch.Tensor | None = None,
    bias: torch.Tensor | None = None,
    eps: float = 0,
) -> Case:
    out = functional.layer_norm(x, x.shape[-1:], weight, bias, eps or as_float32(1e-5))
    return Case("layer_norm", {"x": x, "weight": weight, "bias": bias, "out": out}, {"eps": eps})


def add(a: torch.Tensor, b: torch.Tensor, scale: float = 0) -> Case:
    return Case("add", {"a": a, "b": b, "out": (a + b) * (scale or 1)}, {"scale": scale})


def copy(x: torch.Tensor, *shape: int) -> Case:
    return Case("copy", {"x": x, "out": x.expand(shape)}, {})


def gated_activation(
    gate: torch.Tensor, up: torch.Tensor, activation: int = 0, alpha: float = 0, limit: float = 0
) -> Case:
    most = limit or 7
    below = gate.clamp(max=most)
    steepness = torch.tensor(alpha or 1.702, dtype=torch.float32).item()
    outs = [
        functional.silu(gate) * up,
        functional.gelu(gate, approximate="tanh") * up,
        functional.gelu(gate) * up,
        gate.sigmoid() * up,
        below * (steepness * below).sigmoid() * (up.clamp(-most, most) + 1),
    ]
    tensors = {"gate": gate, "up": up, "out": outs[activation]}
    return Case(
        "gated_activation", tensors, {"activation": activation, "alpha": alpha, "limit": limit}
    )


def gelu(x: torch.Tensor, exact: bool = False) -> Case:
    out = functional.gelu(x, approximate="none" if exact else "tanh")
    return Case("gelu", {"x": x, "out": out}, {"exact": exact})


def softcap(x: torch.Tensor, cap: float = 0) -> Case:
    return Case("softcap", {"x": x, "out": (cap or 1) * torch.tanh(x / (cap or 1))}, {"cap": cap})


def softmax(x: torch.Tensor) -> Case:
    return Case("softmax", {"x": x, "out": x.softmax(-1).nan_to_num()}, {})


def embedding(table: torch.Tensor, ids: torch.Tensor, scale: float = 0) -> Case:
    out = functional.embedding(ids, table) * (scale or 1)
    return Case("embedding", {"table": table, "ids": ids, "out": out}, {"scale": scale})


def rope(
    x: torch.Tensor,
    at: list[list[int]],
    positions: torch.Tensor | None = None,
    factors: torch.Tensor | None = None,
    table: torch.Tensor | None = None,
    **parameters: float,
) -> Case:
    """`at` says outright where the arguments should put each row. `table` is cos + i sin."""
    width = int(parameters.get("rotary_dim", x.shape[-1]))
    if table is None:
        frequencies = parameters.get("base", 1e4) ** (-torch.arange(0, width, 2).double() / width)
        frequencies *= parameters.get("position_scale", 1) / (1 if factors is None else factors)
        turns = torch.exp(1j * torch.tensor(at)[..., None] * frequencies)
    else:
        turns = table[torch.tensor(at)]
    pair_axis = -1 if parameters.get("interleaved") else -2
    pairs = x[..., :width].unflatten(-1, (-1, 2) if pair_axis == -1 else (2, -1))
    turned = torch.complex(*pairs.unbind(pair_axis)) * turns[:, :, None]
    rotated = torch.stack([turned.real, turned.imag], pair_axis).flatten(-2)
    tensors = {"x": x, "positions": positions, "factors": factors}
    tables = {} if table is None else {"cos": table.real, "sin": table.imag}
    out = torch.cat([rotated, x[..., width:]], -1)
    return Case("rope", {**tensors, **tables, "out": out}, parameters)


def as_cached(values: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return values.clamp(-torch.finfo(dtype).max, torch.finfo(dtype).max).to(dtype)


def kv_store(
    new: torch.Tensor, caches: torch.Tensor, positions: torch.Tensor, position: int = 0
) -> Case:
    """The first axis of `new` and of `caches` has the keys, then the values."""
    after = caches.clone()
    for batch, start in enumerate(position + positions.expand(new.shape[1])):
        slots = (start + torch.arange(new.shape[2])) % caches.shape[2]
        after[:, batch, slots] = as_cached(new[:, batch], caches.dtype)
    names = ["key_cache", "value_cache"]
    inputs = {"keys": new[0], "values": new[1], "positions": positions}
    outputs, before = dict(zip(names, after, strict=True)), dict(zip(names, caches, strict=True))
    return Case("kv_store", {**inputs, **outputs}, {"position": position}, before)


def rope_store(
    q: torch.Tensor,
    caches: torch.Tensor,
    positions: torch.Tensor,
    norms: tuple[torch.Tensor | None, torch.Tensor | None],
    factors: torch.Tensor | None = None,
    **parameters: float,
) -> Case:
    position, eps = int(parameters.get("position", 0)), parameters.get("norm_eps", 0)
    at = (position + positions[:, None] + torch.arange(q.shape[1])).tolist()
    keys, values = random(2, *q.shape[:2], *caches.shape[3:])

    def rotated(x: torch.Tensor, weight: torch.Tensor | None) -> torch.Tensor:
        normed = x if weight is None else rms_norm(x, weight, eps).tensors["out"]
        return rope(normed, at, None, factors, None, **parameters).tensors["out"]

    stored = kv_store(torch.stack([rotated(keys, norms[1]), values]), caches, positions, position)
    inputs = {"q": q, "keys": keys, "q_norm": norms[0], "key_norm": norms[1], "factors": factors}
    tensors = stored.tensors | inputs | {"out": rotated(q, norms[0])}
    return Case("rope_store", tensors, parameters, stored.before)


def attend(
    q: torch.Tensor, history: torch.Tensor, mask: torch.Tensor | None, parameters: dict[str, float]
) -> torch.Tensor:
    """One sequence, whose last positions are the rows of q."""
    rows, length = len(q), history.shape[1]
    distance = torch.arange(length - rows, length)[:, None] - torch.arange(length)
    visible = distance < parameters.get("window", length)
    if parameters.get("causal"):
        visible &= distance >= 0
    if mask is not None:
        visible[:, -rows:] &= mask != 0
    q, (keys, values) = q.transpose(0, 1), history.double().transpose(1, 2)
    scale = parameters.get("scale", as_float32(q.shape[-1] ** -0.5))
    bias = torch.where(visible, 0, -torch.inf).double()
    if cap := parameters.get("softcap"):  # PyTorch has none, so the bias makes up the difference
        scores = scale * q @ keys.repeat_interleave(len(q) // len(keys), 0).mT
        bias = bias + cap * torch.tanh(scores / cap) - scores
    out = functional.scaled_dot_product_attention(
        q, keys, values, bias, scale=scale, enable_gqa=True
    )
    return out.transpose(0, 1)


def attention(
    q: torch.Tensor,
    positions: torch.Tensor,
    caches: torch.Tensor,
    new: torch.Tensor | None = None,
    mask: torch.Tensor | None = None,
    **parameters: float,
) -> Case:
    """Makes up each sequence's keys and values, and writes them round the ring of `caches`."""
    out, rows = [], q.shape[1]
    for batch, added in enumerate(positions.expand(len(q)).tolist()):
        length = int(parameters.get("position", 0)) + added + rows
        history = random(2, length, *caches.shape[3:]).to(caches.dtype)
        for position in range(length if new is None else length - rows):
            caches[:, batch, position % caches.shape[2]] = history[:, position]
        if new is not None:
            history[:, -rows:] = as_cached(new[:, batch], caches.dtype)
        own_mask = None if mask is None else mask[batch % len(mask)]
        out.append(attend(q[batch], history, own_mask, parameters))
    tensors = {"q": q, "key_cache": caches[0], "value_cache": caches[1], "positions": positions}
    beside = {} if new is None else {"new_keys": new[0], "new_values": new[1]}
    return Case(
        "attention", {**tensors, **beside, "mask": mask, "out": torch.stack(out)}, parameters
    )


def attention_with_sinks(q: torch.Tensor, keys: torch.Tensor, values: torch.Tensor) -> Case:
    """A sink is a further column of the scores, whose share is then dropped."""
    sinks = random(q.shape[1])
    scores = 2 * torch.tanh(torch.einsum("rhd,kd->rhk", q, keys[:, 0]) * 0.75 / 2)
    scores = torch.cat([scores, sinks.expand(len(q), -1)[..., None]], -1)
    tensors = {"q": q, "key_cache": keys, "value_cache": values, "sinks": sinks}
    tensors |= {"out": scores.softmax(-1)[..., :-1] @ values[:, 0], "lse": scores.logsumexp(-1)}
    parameters = {"position": len(keys) - len(q), "scale": 0.75, "softcap": 2}
    return Case("attention", dict(tensors), parameters)


def rope_store_with_value_norm(q: torch.Tensor, values: torch.Tensor) -> Case:
    """One row, for a cache of one slot."""
    keys, weight = random(*q.shape), random(values.shape[-1])
    out, stored = (rope(x, [[3]], position=3).tensors["out"] for x in [q, keys])
    tensors = {"q": q, "keys": keys, "values": values, "value_norm": weight, "out": out}
    tensors |= {"key_cache": stored, "value_cache": rms_norm(values, weight).tensors["out"]}
    return Case("rope_store", tensors, {"position": 3}, {"key_cache": keys, "value_cache": values})


def sample(logits: torch.Tensor, uniform: list[float], ranks: int, **parameters: float) -> Case:
    # Not topk, which leaves the order of ties open.
    ranked, ids = logits.where(~logits.isnan(), -torch.inf).sort(descending=True, stable=True)
    ranked[:, int(parameters.get("k", logits.shape[1])) :] = -torch.inf
    ids[ranked.isneginf()] = -1
    shares = (ranked / parameters.get("temperature", 1)).softmax(-1)
    if "temperature" not in parameters:
        shares[:, 1:] = 0
    shares[shares.cumsum(-1) - shares >= parameters.get("top_p", torch.inf)] = 0
    shares[shares < parameters.get("min_p", 0) * shares[:, :1]] = 0
    shares = functional.normalize(shares, p=1)
    u = torch.tensor(uniform).double()
    token = ids.gather(-1, torch.searchsorted(shares.cumsum(-1), u[:, None])).flatten()
    ranking = {"ids": ids[:, :ranks], "probabilities": shares[:, :ranks]}
    return Case("sample", {"logits": logits, "uniform": u, "token": token, **ranking}, parameters)


def sample_by_row(logits: torch.Tensor, settings: list[list[float]], top: int) -> Case:
    """A row of `settings` is temperature, top-k, top-p and min-p."""
    u, names = 0.375, ["temperature", "k", "top_p", "min_p"]
    tokens = []
    for row, own in zip(logits, settings, strict=True):
        given = {name: value for name, value in zip(names, own, strict=True) if value}
        tokens += [sample(row[None], [u], 1, **given).tensors["token"]]
    token = torch.cat([each for each in tokens if each is not None])
    logprobs = logits.log_softmax(-1)
    best = logprobs.topk(top)
    tensors = {"logits": logits, "settings": torch.tensor(settings).double(), "token": token}
    tensors |= {"logprob": logprobs.gather(-1, token[:, None]).flatten()}
    tensors |= {"top_ids": best.indices, "top_logprobs": best.values}
    return Case("sample", {**tensors}, {"u": u})


def penalize(logits: torch.Tensor, prompt: list[int], drawn: list[int], recent: list[int]) -> Case:
    """For one sequence, whose last row has seen all of `recent`."""
    rows, vocab = logits.shape
    out = logits.clone()
    for row in range(rows):
        answer = torch.tensor(drawn + recent[: len(recent) - (rows - 1 - row)])
        seen = torch.cat([torch.tensor(prompt), answer])
        scores = logits[row, seen]
        out[row, seen] = torch.where(scores < 0, scores * 1.5, scores / 1.5)
        times = torch.bincount(answer, minlength=vocab)
        out[row] -= 0.5 * (times > 0) + 0.25 * times
    counts = torch.bincount(torch.tensor(drawn), minlength=vocab)
    counts[[token for token in prompt if token not in drawn]] = -1
    tensors = {"logits": logits, "counts": counts, "recent": torch.tensor(recent), "out": out}
    return Case("penalize", {**tensors}, {"repetition": 1.5, "presence": 0.5, "frequency": 0.25})


def penalize_by_history(logits: torch.Tensor, prompt: list[int], drawn: list[int]) -> Case:
    """The same text as its ids, after one that belongs to another, and its own penalties."""
    counted = penalize(logits, prompt, drawn, recent=[])
    tensors = counted.tensors | {"counts": None, "recent": None}
    tensors["penalties"] = torch.tensor([list(counted.parameters.values())]).double()
    tensors["history"] = torch.tensor([7, *prompt, *drawn])
    tensors["spans"] = torch.tensor([[1, 1 + len(prompt), 1 + len(prompt) + len(drawn)]])
    return Case("penalize", tensors, {})


def gated_norm(x: torch.Tensor, gate: torch.Tensor, weight: torch.Tensor, eps: float = 0) -> Case:
    out = functional.rms_norm(x, x.shape[-1:], weight, eps or as_float32(1e-6))
    tensors = {"x": x, "gate": gate, "weight": weight, "out": out * functional.silu(gate)}
    return Case("gated_norm", {**tensors}, {"eps": eps})


# Of 6 rows: a sequence that changes its slot, an idle one, one that starts from zeros, and padding.
SEQUENCES = {"ends": [3, 3, 5], "read_slots": [1, 0, -1], "write_slots": [2, 0, 3]}
SEQUENCES |= {"row_slots": [-1, 4, -1, -1, -1, 0]}


def scan(
    step: Callable[[torch.Tensor, int], tuple[torch.Tensor, torch.Tensor]], pool: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """The results and the pool after SEQUENCES. `step` gives a row's state and result."""
    results, after = [], pool.clone()
    for rows, state, slot in (range(3), pool[1], 2), (range(3, 5), pool[0] * 0, 3):
        for row in rows:
            state, result = step(state, row)
            results.append(result)
            if row == 1:
                after[4] = state
        after[slot] = state
    return torch.stack([*results, results[0] * 0]), after


def causal_conv(x: torch.Tensor, weight: torch.Tensor) -> Case:
    def step(earlier: torch.Tensor, row: int) -> tuple[torch.Tensor, torch.Tensor]:
        window = torch.cat([earlier, x[row : row + 1]])
        sums = functional.conv1d(window.T, weight[:, None], groups=len(weight))
        return window[1:], functional.silu(sums[:, 0])

    before = random(5, weight.shape[1] - 1, len(weight))
    out, state = scan(step, before)
    tensors = {name: torch.tensor(indices) for name, indices in SEQUENCES.items()}
    tensors |= {"x": x, "weight": weight, "state": state, "out": out}
    return Case("causal_conv", {**tensors}, {}, {"state": before})


def delta_net(*, is_fused: bool, is_tiled: bool) -> Case:
    """Four heads of 2 x 2 share two of q and k."""
    tensors = {name: torch.tensor(indices) for name, indices in SEQUENCES.items()}
    tensors |= {"qkv": random(6, 16), "alpha": random(6, 4), "beta": random(6, 4)}
    tensors |= {"decay_scale": -random(4).abs(), "decay_bias": random(4)}
    qkv, before = tensors["qkv"], {"state": random(5, 4, 2, 2)}
    if is_fused:
        tensors |= {"conv_weight": random(16, 2), "gate": random(6, 4, 2), "norm_weight": random(2)}
        conv = causal_conv(qkv, tensors["conv_weight"])
        qkv, tensors["conv_state"] = conv.tensors["out"], conv.tensors["state"]
        before["conv_state"] = conv.before["state"]
    q, k, v = qkv.view(6, 8, 2).split([2, 2, 4], 1)
    shared = [0, 1, 0, 1] if is_tiled else [0, 0, 1, 1]
    q, k = ((x * torch.rsqrt(x.square().sum(-1, keepdim=True) + 1e-6))[:, shared] for x in (q, k))
    decay = tensors["decay_scale"] * functional.softplus(tensors["alpha"] + tensors["decay_bias"])

    def step(state: torch.Tensor, row: int) -> tuple[torch.Tensor, torch.Tensor]:
        state = state * decay[row].exp()[:, None, None]
        miss = v[row] - torch.einsum("hk,hkv->hv", k[row], state)
        state = state + torch.einsum("h,hk,hv->hkv", tensors["beta"][row].sigmoid(), k[row], miss)
        return state, torch.einsum("hk,hkv->hv", q[row], state) / 2**0.5

    tensors["out"], tensors["state"] = scan(step, before["state"])
    if is_fused:
        normed = gated_norm(tensors["out"], tensors["gate"], tensors["norm_weight"])
        tensors["out"] = normed.tensors["out"]
    return Case("delta_net", {**tensors}, {"tiled_heads": is_tiled}, before)


def unwritten(*shape: int) -> torch.Tensor:
    """A key cache and a value cache."""
    return torch.full((2, *shape), torch.nan).double()


def experts(used: int, **parameters: float) -> Case:
    """Three rows and four experts. Sigmoid scores come with every optional operand."""
    by_sigmoid = bool(parameters.get("scoring"))
    x, logits, w, down = random(3, 2), random(3, 4), random(4, 16, 2), random(4, 2, 8)
    given = {"x": x, "logits": logits, "w": w, "down": down}
    bias, down_bias, scales, out = torch.zeros(4, 16), torch.zeros(4, 2), torch.ones(4), 0 * x
    scores = keys = logits.softmax(-1)
    if by_sigmoid:
        bias, down_bias, scales = random(4, 16), random(4, 2), random(4)
        given |= {"bias": bias, "down_bias": down_bias, "scales": scales, "choice_bias": random(4)}
        given |= {"norm_weight": random(2), "residual": random(3, 2)}
        given |= {"shared": random(3, 2), "shared_logits": random(3)}
        x = functional.rms_norm(x, (2,), given["norm_weight"], as_float32(1e-6))
        out = given["residual"] + given["shared_logits"].sigmoid()[:, None] * given["shared"]
        scores = logits.sigmoid()
        keys = scores + given["choice_bias"]
    chosen = keys.topk(used).indices
    weights = scores.gather(1, chosen)
    if parameters.get("renormalize"):
        weights = functional.normalize(weights, p=1)
    weights = weights * scales[chosen] * parameters.get("scale", 1)
    gate, up = (torch.einsum("rd,rund->run", x, w[chosen]) + bias[chosen]).chunk(2, -1)
    hidden = gated_activation(gate, up, int(parameters.get("activation", 0))).tensors["out"]
    each = torch.einsum("ruf,rudf->rud", hidden, down[chosen]) + down_bias[chosen]
    out = out + (weights[..., None] * each).sum(1)
    return Case("experts", {**given, "out": out}, {"used": used, **parameters})


def cases() -> list[Case]:
    tensor, inf, nan = torch.tensor, torch.inf, torch.nan
    extremes = tensor([0, 13, -13, 45, -45, 1e4, -1e4]).double()
    tree = tensor([[[0, 0, 0], [1, 2, 0], [1, 0, 1]]])  # the first row sees no new one
    ties = tensor([[1, -inf, 2, 1, nan, 2, -0.0, 0], [-inf, 3, nan, -inf, 3, -inf, -inf, -inf]])
    return [
        matmul(random(2, 7), random(3, 7)),
        matmul(random(2, 2, 5), random(2, 3, 5), bias=random(3)),
        matmul(random(3, 2, 4), random(1, 3, 4), softcap=1.5),
        matmul(random(1, 2, 3), random(3, 2, 3), bias=random(2), softcap=0.75),
        rms_norm(random(2, 5) / 1024),  # small enough for the default eps to count
        rms_norm(random(2, 2, 5, mean=3), random(5), eps=0.25),
        layer_norm(random(2, 5) / 256),
        layer_norm(random(2, 2, 5), random(5), random(5), eps=0.25),
        layer_norm(random(1, 6, mean=1e4), bias=random(6)),
        add(random(2, 3), random(2, 3)),
        add(random(2, 3, 2), random(2, 1, 2), scale=-1.75),
        add(random(2, 3, 2), random(1, 3, 2), scale=0.5),
        copy(random(2, 3), 2, 3),
        copy(random(2, 1, 3), 2, 2, 3),
        copy(random(3), 2, 2, 3),
        gated_activation(random(2, 4) * 4, random(2, 4)),
        gated_activation(random(2, 4) * 2, random(2, 4), activation=1),
        gated_activation(extremes, random(7)),
        gelu(torch.cat([random(5), extremes])),
        softcap(random(2, 3)),
        softcap(extremes, cap=30),
        softmax(random(2, 2, 5) * 4),
        softmax(tensor([[1e4, -inf, 9999], [-inf, -inf, -inf]]).double()),
        embedding(random(4, 3), tensor([3, 0, 3])),
        embedding(random(2, 3), tensor([1]), scale=2.5),
        rope(random(1, 2, 2, 6), [[3, 4]], position=3),
        rope(random(1, 2, 1, 7), [[5, 5]], position=5, same_position=1, rotary_dim=4, base=100),
        rope(random(2, 2, 1, 4), [[3, 4], [8, 9]], tensor([[2], [7]]), position=1, interleaved=1),
        rope(random(2, 3, 1, 4), [[4, 5, 5]], tensor([[0, 1, 1]]), position=4, position_scale=0.25),
        rope(random(1, 1, 1, 8), [[131071]], factors=random(4, mean=8), position=131071, base=5e5),
        rope(random(1, 2, 2, 4), [[1, 2]], table=random(3, 2) + 1j * random(3, 2), position=1),
        kv_store(random(2, 2, 2, 2, 2), random(2, 2, 3, 2, 2), tensor([1, 8]), position=1),
        kv_store(random(2, 2, 2, 1, 3) * 65536, random(2, 2, 3, 1, 3).half(), tensor([2])),
        attention(random(2, 2, 4, 3), tensor([2, 0]), unwritten(2, 4, 2, 3)),
        attention(random(1, 3, 2, 4), tensor([1]), unwritten(1, 6, 1, 4), position=1, causal=1),
        attention(random(1, 3, 1, 4), tensor([9]), unwritten(1, 5, 1, 4), window=3, causal=1),
        attention(random(1, 2, 1, 4), tensor([7]), unwritten(1, 4, 1, 4), window=3, scale=0.75),
        attention(random(2, 3, 1, 2), tensor([0, 2]), unwritten(2, 5, 1, 2), mask=tree),
        attention(random(1, 1, 2, 4), tensor([3]), unwritten(1, 4, 1, 4), softcap=0.5),
        attention(
            random(1, 3, 2, 3),
            tensor([5]),
            unwritten(1, 2, 1, 3).half(),
            new=random(2, 1, 3, 1, 3),
            window=3,
            causal=1,
        ),
        sample(random(3, 9), [0, 0.5, 0.99], ranks=9, temperature=0.75),
        sample(random(2, 12), [0.3, 0.95], ranks=7, k=5, temperature=2, top_p=0.75),
        sample(random(2, 9), [0.6, 0.9], ranks=6, temperature=1, top_p=0.875, min_p=0.25),
        sample(random(2, 6), [0.9, 0.1], ranks=3),
        sample(ties.double(), [0.9, 0.7], ranks=8, temperature=1),
        sample(ties.double(), [0.9, 0.2], ranks=4, k=3, temperature=1),
        fused_matmul(random(2, 2, 5), random(3, 5), norm_eps=0.25),
        fused_matmul(random(1, 2), random(32, 2), gate=1),
        fused_matmul(random(2, 2), random(16, 2), gate=2),
        rms_norm_with_residual(random(2, 2, 3), random(3)),
        rope_store(
            random(2, 2, 2, 4),
            random(2, 2, 3, 1, 4),
            tensor([1, 8]),
            (random(4), random(4)),
            position=1,
            norm_eps=0.25,
            base=100,
        ),
        rope_store(
            random(1, 1, 1, 5),
            random(2, 1, 2, 1, 5),
            tensor([7]),
            (None, random(5)),
            random(2, mean=8),
            rotary_dim=4,
            interleaved=1,
            position_scale=0.5,
        ),
        penalize(random(3, 8), prompt=[0, 1, 2], drawn=[2, 3, 3], recent=[1, 3, 5]),
        gated_norm(random(2, 2, 3), random(2, 2, 3), random(3), eps=0.25),
        causal_conv(random(6, 2), random(2, 4)),
        delta_net(is_fused=False, is_tiled=False),
        delta_net(is_fused=True, is_tiled=True),
        attention_with_sinks(random(2, 3, 4), random(5, 1, 4), random(5, 1, 2)),
        rope_store_with_value_norm(random(1, 1, 2, 4), random(1, 1, 2, 3)),
        rms_norm_with_residual(random(2, 3), random(3), scale=-0.75),
        gelu(torch.cat([random(5) * 2, extremes]), exact=True),
        gated_activation(random(2, 4) * 2, random(2, 4), activation=2),
        gated_activation(extremes, random(7), activation=3),
        gated_activation(random(2, 6) * 8, random(2, 6) * 8, activation=4),
        gated_activation(random(8), random(8), activation=4, alpha=0.75, limit=0.5),
        fused_matmul(random(2, 2) * 4, random(16, 2) * 4, gate=5),
        experts(2),
        experts(3, renormalize=1, activation=1),
        experts(2, scoring=1, renormalize=1, scale=2.5, activation=4),
        quantize_rows(random(2, 3), 3),
        quantize_rows(random(1, 130), SCALE_BLOCK),
        quantize_rows(random(2, 3), 3, torch.tensor([2.0**-9]).double()),
        scaled_matmul(1, 2, 130),
        scaled_matmul(1, 130, 1),
        sample_by_row(random(3, 9), [[0, 0, 0, 0], [2, 6, 0.75, 0], [4, 0, 0, 0.625]], top=3),
        penalize_by_history(random(1, 8), prompt=[0, 1, 2], drawn=[2, 3, 3]),
    ]


def tensor_lines(keyword: str, name: str, tensor: torch.Tensor, in_f8: bool = False) -> list[str]:
    kind = "f8_e4m3" if in_f8 else TYPES[tensor.dtype]
    lines = [f"{keyword} {name} {kind} [ {' '.join(map(str, tensor.shape))} ]"]
    for values in tensor.flatten().split(VALUES_PER_LINE):
        lines.append("    " + " ".join(map(repr, values.tolist())))
    return lines


def case_lines(case: Case) -> list[str]:
    lines = [f"op {case.op}"]
    lines += [f"parameter {name} {value:.17g}" for name, value in case.parameters.items()]
    for name, tensor in case.tensors.items():
        if tensor is not None:
            lines += tensor_lines("tensor", name, tensor, name in case.in_f8)
    for name, tensor in case.before.items():
        lines += tensor_lines("before", name, tensor)
    return [*lines, "end"]


def main() -> None:
    torch.manual_seed(1)
    version = torch.__version__.partition("+")[0]
    lines = [f"# Made by scripts/{Path(__file__).name} with PyTorch {version}."]
    for case in cases():
        lines += ["", *case_lines(case)]
    FIXTURE.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
