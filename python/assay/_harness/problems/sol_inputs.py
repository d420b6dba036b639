"""The inputs of a SOL-ExecBench workload. It chooses a random one's distribution by its name."""

import math
import os
import re
from pathlib import Path
from typing import Any

import torch

_WIDE_FLOATS = torch.float64, torch.float32, torch.float16, torch.bfloat16
_DECAYS = {"A": (-1.0, -0.001), "A_log": (-5.0, -1.0), "g": (-5.0, 0.0), "A_cumsum": (-0.1, 0.0)}
_BINARY_MASKS = "x_mask", "text_mask", "aspect_ratio_mask", "drop_mask", "attention_mask"
_BINARY_WORDS = "binary", "{0, 1}", "0 or 1", "1.0 for valid", "0.0 for masked"
_FP4_VALUES = [0, 0.5, 1, 1.5, 2, 3, 4, 6]


def dtype_of(tensor: dict[str, Any]) -> Any:
    return getattr(torch, re.sub(r"^float4_e2m1$", "float4_e2m1fn_x2", tensor["dtype"]))


def _by_name(name: str, described: str, normal: Any) -> Any:
    """`normal` is the usual draw, which gives the shape and the device."""
    is_square = normal.ndim >= 2 and normal.shape[-1] == normal.shape[-2]
    if norm := re.fullmatch(r".*norm\d*_(weight|bias)", name):
        return torch.full_like(normal, norm[1] == "weight")
    is_causal = "attention mask" in described and "causal" in described
    if is_square and (is_causal or name in ("attention_mask", "causal_mask")):
        return torch.full_like(normal, torch.finfo(normal.dtype).min).triu(1)
    is_binary = name.endswith("_mask") and any(word in described for word in _BINARY_WORDS)
    if is_binary or name in _BINARY_MASKS:
        return (normal > 0).to(normal.dtype)
    if angle := re.fullmatch(r"(cos|sin)(?:_cached)?|rope_(cos|sin)", name):
        return getattr(normal.clamp(-math.pi, math.pi), angle[1] or angle[2])()
    if re.fullmatch(r"(.*_)?(rstd|std|var|variance)\d*", name):
        return normal.abs() + 0.1
    if name in _DECAYS:
        decay = normal.uniform_(*_DECAYS[name])
        return decay.cumsum(-1) if name == "A_cumsum" else decay
    are_weights = name in ("attn_weights", "attention_weights", "routing_weights")
    if are_weights or ("softmax" in described and "output" in described):
        return normal.float().softmax(-1).to(normal.dtype)
    if normal.ndim >= 2 and re.fullmatch(r"(weight|.*_(weights?|projs?|weight_matrix))\d*", name):
        return normal / math.sqrt(normal.shape[-1])
    return normal


def _packed_fp4(normal: Any) -> Any:
    sizes = torch.tensor(_FP4_VALUES, device=normal.device)
    codes = torch.bucketize(normal.abs(), (sizes[1:] + sizes[:-1]) / 2) + 8 * (normal < 0)
    return (codes[..., ::2] + 16 * codes[..., 1::2]).to(torch.uint8).view(torch.float4_e2m1fn_x2)


def _draw(dtype: Any, shape: list[int], device: Any) -> Any:
    if dtype in _WIDE_FLOATS:
        return torch.randn(shape, dtype=dtype, device=device)
    if dtype.is_floating_point:
        normal = torch.randn(shape, device=device)
        return _packed_fp4(normal) if "float4" in str(dtype) else normal.clamp(-2, 2).to(dtype)
    low, high = {torch.bool: (0, 2), torch.int8: (-128, 128)}.get(dtype, (-1024, 1024))
    return torch.randint(low, high, shape, dtype=dtype, device=device)


def draw_input(
    definition: dict[str, Any], name: str, shape: list[int] | None, device: Any, by_name: bool
) -> Any:
    tensor = definition["inputs"][name]
    value = _draw(dtype_of(tensor), shape or [], device)
    if shape is None:
        return value.item()
    if by_name and value.dtype in _WIDE_FLOATS:
        value = _by_name(name, (tensor.get("description") or "").lower(), value)
    is_distribution = definition.get("op_type") == "sampling" and name == "probs"
    return value.softmax(-1) if is_distribution else value


def stored_input(stated: dict[str, Any], definition: Path) -> Any:
    """Its path may start anywhere above the data set, or in $FLASHINFER_TRACE_DIR."""
    from safetensors.torch import load_file

    parts = Path(stated["path"]).parts
    roots = [*definition.resolve().parents, Path(os.environ.get("FLASHINFER_TRACE_DIR", "."))]
    places = (root.joinpath(*parts[first:]) for first in range(len(parts)) for root in roots)
    found = next((each for each in places if each.is_file()), None)
    if not found:
        raise FileNotFoundError(
            f"{stated['path']} is not above {definition}, nor in $FLASHINFER_TRACE_DIR"
        )
    return load_file(found)[stated["tensor_key"]]
