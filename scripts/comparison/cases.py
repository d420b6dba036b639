"""Cases, written as on assay's command line."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import assay

_PREFILL = "q=f16 kv=f16 out=f16 causal=1 math=fast"
DEFAULT_CASES = f"""
    matmul m=256 n=256 k=512 x=bf16 w=bf16
    matmul m=512 n=512 k=2048 x=bf16 w=bf16
    matmul m=1024 n=1024 k=4096 x=bf16 w=bf16
    matmul m=2048 n=2048 k=4096 x=bf16 w=bf16
    matmul m=4096 n=4096 k=4096 x=bf16 w=bf16
    matmul m=777 n=3000 k=1160 x=bf16 w=bf16
    matmul m=100 n=14336 k=4096 x=bf16 w=bf16
    matmul m=256 n=256 k=256 w=f32
    matmul m=2048 n=2048 k=2048 w=f32
    matmul m=1 n=16384 k=3072 w=bf16 math=fast
    matmul m=32 n=16384 k=3072 w=q4_0 math=fast
    matmul m=2048 n=2048 k=2048 w=q4_0,q8_0 math=fast
    attention rows=512 ctx=512 heads=32 kv_heads=8 head_dim=128 {_PREFILL}
    attention rows=4096 ctx=4096 heads=32 kv_heads=8 head_dim=128 {_PREFILL}
    attention rows=2048 ctx=2048 heads=32 kv_heads=8 head_dim=64 {_PREFILL}
    attention rows=2048 ctx=2048 heads=8 kv_heads=4 head_dim=256 {_PREFILL}
    attention rows=1 ctx=32768 heads=32 kv_heads=8 head_dim=128 q=f16 kv=f16 out=f16 math=fast
    rms_norm rows=2048 dim=2048
    layer_norm rows=2048 dim=2048
    softmax rows=2048 dim=2048
    add rows=2048 dim=2048
    copy rows=2048 dim=2048 out=bf16
    gated_activation rows=512 dim=3072
    gelu rows=512 dim=3072
    softcap rows=1 dim=262144
    embedding rows=512 vocab=8192 dim=1024
    rope rows=512 heads=16 head_dim=128
    kv_store rows=512 capacity=512 kv_heads=8 head_dim=128 kv=f16
    rope_store rows=512 capacity=512 heads=16 kv_heads=8 head_dim=128 kv=f16
    sample vocab=262144 k=40
"""


@dataclass
class Case:
    op: str
    text: str
    axes: dict[str, int]
    types: dict[str, str]  # of the operands that are present
    parameters: dict[str, Any]
    options: assay.Options

    def shape(self, operand: str) -> list[int]:
        [axes] = (each.axes for each in assay.OPS[self.op].operands if each.name == operand)
        return [self.axes[axis] for axis in axes]

    @property
    def outputs(self) -> list[str]:
        operands = assay.OPS[self.op].operands
        return [each.name for each in operands if each.is_output and each.name in self.types]


def default_case(op: str) -> Case:
    description = assay.OPS[op]
    types = {each.name: each.usual_type for each in description.operands if not each.is_unusual}
    parameters = {
        each.name: each.words[0] if each.words else each.example or each.default
        for each in description.parameters
    }
    return Case(op, "", dict(description.axes), types, parameters, {})


def _apply(case: Case, name: str, value: str) -> None:
    description = assay.OPS[case.op]
    operands = [each.name for each in description.operands if each.setting == name]
    if name in case.axes:
        case.axes[name] = int(value)
        if case.axes[name] < 1:
            raise ValueError("a size must be at least 1")
    elif name in case.parameters:
        [code] = (each.code for each in description.parameters if each.name == name)
        case.parameters[name] = {"f": float, "i": str}.get(code, int)(value)
    elif operands:
        case.types |= dict.fromkeys(operands, value)
        case.types = {operand: type for operand, type in case.types.items() if type != "none"}
    elif name == "math" and value in ("exact", "fast"):
        case.options["math"] = "fast" if value == "fast" else "exact"
    elif name == "invariant" and value in ("0", "1"):
        case.options["invariant"] = value == "1"
    else:
        raise ValueError(
            "only axes, types, parameters, math=exact|fast and invariant=0|1 are taken"
        )


def _sweep(subject: str, settings: Sequence[str]) -> list[Case]:
    op, _, variant = subject.partition("/")
    if op not in assay.OPS:
        raise ValueError(f"unknown op '{op}'; the ops are {', '.join(assay.OPS)}")
    pairs = (setting.split("=", 1) for setting in settings)
    choices = [[(name, value) for value in values.split(",")] for name, values in pairs]
    cases = []
    for chosen in itertools.product(*choices):
        case = default_case(op)
        case.text = " ".join(f"{name}={value}" for name, value in chosen)
        case.options["variant"] = variant or None
        for name, value in chosen:
            try:
                _apply(case, name, value)
            except ValueError as cause:
                raise ValueError(f"{op} {name}={value}: {cause}") from None
        if case.axes.get("capacity") == 0:
            case.axes["capacity"] = case.axes["ctx"]
        cases.append(case)
    return cases


def parse_cases(words: Sequence[str]) -> list[Case]:
    """Each word that is not a setting begins the cases of an op."""
    starts = [index for index, word in enumerate(words) if "=" not in word]
    if starts[:1] != [0]:
        raise ValueError("name an op before its settings")
    spans = itertools.pairwise([*starts, len(words)])
    return [case for start, end in spans for case in _sweep(words[start], words[start + 1 : end])]
