"""One method for every rival: many launches in one graph, each on its own copy of the inputs."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch

REPLAYS = 11
_UNTIMED_REPLAYS = 2
_FEWEST_LAUNCHES, _MOST_LAUNCHES = 4, 1024
_MOST_BYTES = 8 << 30

Replay = Callable[[], object]


def launches_for(read_bytes: float, held_bytes: float, cache_bytes: int) -> tuple[int, bool]:
    """How many copies of the inputs to go through, and whether they pass four times the cache."""
    needed = math.floor(4 * cache_bytes / read_bytes) + 1
    most = max(min(_MOST_LAUNCHES, int(_MOST_BYTES / held_bytes)), 1)
    launches = min(max(needed, _FEWEST_LAUNCHES), most)
    return launches, launches >= needed


def record(run: Callable[[Any], object], copies: Sequence[Any], on_cuda: bool) -> Replay:
    """PyTorch's launches as one replay. Their outputs are kept, so that each has its own memory."""
    if not on_cuda:
        return lambda: [run(inputs) for inputs in copies]
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    try:
        outputs = [run(inputs) for inputs in copies]
    finally:
        graph.capture_end()
    return lambda: (graph.replay(), copies, outputs)  # a graph keeps no tensor alive


def _time_on_cuda(replays: Sequence[Replay]) -> list[float]:
    # Nothing waits until the end. So the host runs ahead, and its time to launch is not measured.
    events = [torch.cuda.Event(enable_timing=True) for _ in range(len(replays) + 1)]
    events[0].record()
    for replay, end in zip(replays, events[1:], strict=True):
        replay()
        end.record()
    events[-1].synchronize()
    return [1e3 * events[i].elapsed_time(events[i + 1]) for i in range(len(replays))]


def _time_on_host(replay: Replay) -> float:
    time.sleep(0.01)  # for the threads of the rival before to stop spinning
    start = time.perf_counter()
    replay()
    return 1e6 * (time.perf_counter() - start)


def median_times_us(rivals: Sequence[Replay], on_cuda: bool) -> list[float]:
    """The rivals take turns, so that a change of clock or temperature meets them all."""
    turns = list(rivals) * (_UNTIMED_REPLAYS + REPLAYS)
    times = _time_on_cuda(turns) if on_cuda else [_time_on_host(replay) for replay in turns]
    timed = times[_UNTIMED_REPLAYS * len(rivals) :]
    return [statistics.median(timed[index :: len(rivals)]) for index in range(len(rivals))]
