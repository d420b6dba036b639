#!/usr/bin/env python3
"""A feed-forward layer split across two processes, as in tensor parallelism.

Each process has half of the rows of `gate` and `up`, and the same half of the columns of `down`.
So each computes a part of the same sum, and one all-reduce completes it.
"""

import os
import sys
import tempfile

import torch
import torch.distributed as distributed

import assay  # noqa: F401  (which registers torch.ops.assay)

PROCESSES, ROWS, DIM, HIDDEN = 2, 4, 256, 1024


def part_of_layer(
    x: torch.Tensor, gate: torch.Tensor, up: torch.Tensor, down: torch.Tensor
) -> torch.Tensor:
    ops = torch.ops.assay
    normed = ops.rms_norm(x)
    hidden = ops.gated_activation(ops.matmul(normed, gate), ops.matmul(normed, up))
    part: torch.Tensor = ops.matmul(hidden, down)
    return part


def whole_layer(
    x: torch.Tensor, gate: torch.Tensor, up: torch.Tensor, down: torch.Tensor
) -> torch.Tensor:
    normed = torch.nn.functional.rms_norm(x, [DIM], eps=1e-6)
    return x + (torch.nn.functional.silu(normed @ gate.T) * (normed @ up.T)) @ down.T


def run(rank: int, meeting_place: str) -> None:
    distributed.init_process_group("gloo", meeting_place, rank=rank, world_size=PROCESSES)
    torch.set_num_threads(max(torch.get_num_threads() // PROCESSES, 1))
    torch.manual_seed(0)  # so that both draw the same weights, as if from one file
    x = torch.randn(ROWS, DIM)
    gate, up = torch.randn(2, HIDDEN, DIM) / DIM**0.5
    down = torch.randn(DIM, HIDDEN) / HIDDEN**0.5

    own = slice(rank * HIDDEN // PROCESSES, (rank + 1) * HIDDEN // PROCESSES)
    total = part_of_layer(x, gate[own], up[own], down[:, own])  # views, with no copy
    distributed.all_reduce(total)
    y = torch.ops.assay.add(x, total)

    torch.testing.assert_close(y, whole_layer(x, gate, up, down), atol=1e-4, rtol=0)
    print(f"process {rank} agrees with the whole layer", flush=True)
    distributed.destroy_process_group()


if __name__ == "__main__":
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(run, (f"file://{folder}/meeting",), PROCESSES)
