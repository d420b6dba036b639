"""One case: the same inputs for Assay and PyTorch, a check of each, and then their times."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

import assay

from .cases import Case, default_case
from .paths import DTYPES, OFFERS, Path, Problem
from .timing import Replay, launches_for, median_times_us, record

# Of |found − expected| ÷ (|expected| + the root mean square of its row). These catch a call that
# computes something else; it is `assay check` that holds kernels to their error bounds.
_FLOAT32_TOLERANCE, _ROUNDED_TOLERANCE = 2e-4, 5e-2


@dataclass
class Result:
    op: str
    case: str
    status: str = "failed"  # or "wrong", or "pass"
    variant: str = ""
    error: float | None = None
    time_us: float | None = None
    peers_us: dict[str, float] = field(default_factory=dict)
    launches: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class Rival(NamedTuple):
    name: str
    replay: Replay
    launches: int
    is_cold: bool


def _draw_problem(case: Case, place: str) -> Problem:
    problem = Problem(case, {}, {})
    for name, type in case.types.items():
        if name in case.outputs:
            continue
        values = torch.randn(case.shape(name), device=place)
        if type not in DTYPES:
            problem.quantized[name] = assay.quantize(values.cpu().numpy(), type)
            values = torch.from_numpy(problem.quantized[name].numpy()).to(place)
        problem.inputs[name] = (values * (type != "i32")).to(DTYPES.get(type, torch.float32))
    return problem


def _worst_error(found: Any, expected: Any) -> float:
    """Infinite for a NaN, and for an integer that differs."""
    if isinstance(expected, list):
        return max(_worst_error(*pair) for pair in zip(found, expected, strict=True))
    found = found.reshape(expected.shape)
    if not expected.is_floating_point():
        return 0 if bool((found == expected).all()) else math.inf
    scale = expected.abs() + expected.square().mean(-1, keepdim=True).sqrt() + 1e-30
    return float(((found.float() - expected).abs() / scale).nan_to_num(math.inf, math.inf).max())


def _launches(problem: Problem, sizes: dict[str, int], device: assay.Device) -> tuple[int, bool]:
    case = problem.case
    read_bytes = sum(size * problem.read_share.get(name, 1) for name, size in sizes.items())
    output_bytes = sum(4 * math.prod(case.shape(name)) for name in case.outputs)
    return launches_for(read_bytes, sum(sizes.values()) + output_bytes, device.info.cache_bytes)


def _record_assay(problem: Problem, device: assay.Device) -> tuple[Rival, assay.Batch, list[Any]]:
    """Also gives the outputs of the first launch and of the last."""
    case = problem.case
    sizes = {name: each.nbytes for name, each in problem.inputs.items()}
    sizes |= {name: len(each.tobytes()) for name, each in problem.quantized.items()}
    launches, is_cold = _launches(problem, sizes, device)
    place = next(iter(problem.inputs.values())).device
    batch, outputs = device.batch(), []
    for _ in range(launches):
        operands = {
            name: device.pack(problem.quantized[name]) if name in problem.quantized else x.clone()
            for name, x in problem.inputs.items()
        }
        for name in case.outputs:
            dtype = DTYPES[case.types[name]]
            operands[name] = torch.zeros(case.shape(name), dtype=dtype, device=place)
        getattr(batch, case.op)(**operands, **case.parameters, **case.options)
        outputs.append([operands[name] for name in case.outputs])
    return Rival("Assay", batch.submit, launches, is_cold), batch, [outputs[0], outputs[-1]]


def _record_path(problem: Problem, path: Path, expected: Any, device: assay.Device) -> Rival:
    inputs = path.convert(path.inputs)
    error = _worst_error(path.run(inputs), expected)  # which also warms it up for the capture
    if error > _ROUNDED_TOLERANCE:
        raise ValueError(f"its own result is off by {error:.0e}")
    sizes = {name: each.nbytes for name, each in inputs.items()}
    launches, is_cold = _launches(problem, sizes, device)
    copies = [{name: each.clone() for name, each in inputs.items()} for _ in range(launches)]
    replay = record(path.run, copies, device.info.backend == "cuda")
    return Rival(path.name, replay, launches, is_cold)


def _in_brief(cause: Exception) -> str:
    return f"{type(cause).__name__}: {' '.join(str(cause).split())[:200]}"


def _refuse_what_is_not_written(case: Case) -> None:
    if case.op not in OFFERS:
        raise ValueError("this script has no PyTorch path for the op")
    usual = default_case(case.op)
    changed = [name for name, value in case.parameters.items() if value != usual.parameters[name]]
    for name in [*changed, *(case.types.keys() - usual.types.keys())]:
        if name not in OFFERS[case.op][1]:
            raise ValueError(f"this script has no PyTorch path with {name}")


def _compare(case: Case, device: assay.Device, result: Result) -> None:
    on_cuda = device.info.backend == "cuda"
    _refuse_what_is_not_written(case)
    problem = _draw_problem(case, device.info.id if on_cuda else "cpu")
    expected, paths = OFFERS[case.op][0](problem)

    ours, batch, outputs = _record_assay(problem, device)
    result.variant = "+".join(dict.fromkeys(each.variant for each in batch.dispatches()))
    batch.submit()
    if batch.read_clamped():
        raise ValueError("an id or position was clamped")
    listed = expected if isinstance(expected, list) else [expected]
    error = max(_worst_error(each, listed) for each in outputs)
    result.error = error if math.isfinite(error) else None
    has_narrow_output = any(case.types[name] in ("f16", "bf16") for name in case.outputs)
    rounds = case.options.get("math") == "fast" or has_narrow_output
    if error > (_ROUNDED_TOLERANCE if rounds else _FLOAT32_TOLERANCE):
        result.status = "wrong"
        return

    rivals = [ours]
    for path in paths:
        try:
            rivals.append(_record_path(problem, path, expected, device))
        except Exception as cause:
            result.notes.append(f"no {path.name} ({_in_brief(cause)})")
    times_us = median_times_us([rival.replay for rival in rivals], on_cuda)
    each_us = {rival.name: us / rival.launches for rival, us in zip(rivals, times_us, strict=True)}
    result.time_us, result.peers_us = each_us.pop(ours.name), each_us
    result.launches = {rival.name: rival.launches for rival in rivals}
    if not all(rival.is_cold for rival in rivals):
        result.notes.append("the copies do not reach four times the cache")
    result.status = "pass" if result.peers_us else "failed"


def compare(case: Case, device: assay.Device, seed: int) -> Result:
    """Whatever goes wrong is reported in the result."""
    result = Result(case.op, case.text)
    try:
        torch.cuda.empty_cache()  # or the graphs of earlier cases would keep their memory
        torch.manual_seed(seed)
        _compare(case, device, result)
    except Exception as cause:
        result.notes.append(_in_brief(cause))
    return result
