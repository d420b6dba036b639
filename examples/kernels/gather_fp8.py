"""The reference of gather_fp8.cu. Assay allows for the rounding to each output's type."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def gather(
    table: NDArray[np.float32], ids: NDArray[np.int64], mask: NDArray[np.bool_]
) -> tuple[NDArray[Any], ...]:
    rows = np.where(mask[:, None], table[ids], 0)
    return rows, np.sign(rows), rows.sum(axis=1, dtype=np.float64)
