"""The test of closeness that the benchmarks' own verdicts are made of."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

_CHUNK = 1 << 24


class Misses(NamedTuple):
    values: int
    worst_error: float

    def in_words(self, tolerance: str) -> str:
        return f"{self.values} values are not within {tolerance}; worst {self.worst_error:.3g}"


def count_misses(got: Any, expected: Any, is_close: Callable[[Any, Any], Any]) -> Misses:
    """In float32, and a part at a time, since the tensors may fill the device."""
    count, worst = 0, 0.0
    for x, y in zip(got.reshape(-1).split(_CHUNK), expected.reshape(-1).split(_CHUNK), strict=True):
        x, y = x.to(y.device).float(), y.float()
        count += int((~is_close(x, y)).sum())
        if x.numel():
            worst = max(worst, float(torch.where(x == y, 0, (x - y).abs()).nan_to_num(0).max()))
    return Misses(count, worst)


def differ_in_form(got: Any, expected: Any) -> str:
    if not isinstance(got, torch.Tensor):
        return f"it returned a {type(got).__name__}"
    if (got.shape, got.dtype) == (expected.shape, expected.dtype):
        return ""
    return f"it gave {got.dtype}{list(got.shape)} for {expected.dtype}{list(expected.shape)}"
