"""Writes the values that tie each op's float64 reference to PyTorch.

    pip install torch
    python scripts/make_reference_fixtures.py

To cover a new op, write a function that returns a Case, and call it in `cases`. Operands and
parameters go by their names in the op's public struct.
"""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch.nn import functional

FIXTURE = Path(__file__).resolve().parent.parent / "tests" / "data" / "references.txt"
VALUES_PER_LINE = 4


@dataclass
class Case:
    op: str
    tensors: dict[str, torch.Tensor | None]  # inputs and outputs; None for one left out
    parameters: dict[str, float]  # 0 asks for the default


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


def cases() -> list[Case]:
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
    ]


def case_lines(case: Case) -> list[str]:
    lines = [f"op {case.op}"]
    lines += [f"parameter {name} {value!r}" for name, value in case.parameters.items()]
    for name, tensor in case.tensors.items():
        if tensor is None:
            continue
        lines.append(f"tensor {name} [ {' '.join(map(str, tensor.shape))} ]")
        for values in tensor.flatten().split(VALUES_PER_LINE):
            lines.append("    " + " ".join(map(repr, values.tolist())))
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
