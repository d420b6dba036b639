"""A function, its reference and their inputs, as assay.check is given them, as a task."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from .arrays import Array, Arrays
from .case import Case, Function, Problem
from .inputs import has_structure, is_measured, scaled_at_random
from .task import Task
from .trees import leaves

Inputs = Sequence[Any] | Callable[[], Any] | Any

_JITTER = 0.25


def _as_arguments(inputs: Any) -> Sequence[Any]:
    return inputs if isinstance(inputs, tuple | list) else [inputs]


def _arrays_for(example: Sequence[Any]) -> tuple[Arrays, str]:
    torch = sys.modules.get("torch")
    tensors = [each for each in leaves(example) if torch and isinstance(each, torch.Tensor)]
    if not tensors:
        return Arrays(), "cpu"
    from .torch_arrays import TorchArrays

    device = next((str(each.device) for each in tensors if each.device.type != "cpu"), "cpu")
    return TorchArrays(device), device


class _Examples:
    """Gives the examples themselves for the first round, and after it inputs that are like them.

    Each value keeps its sign and about its size, so zeros, infinities and the reference's domain
    stay as they are. Integers, masks and what has a structure do not change.
    """

    def __init__(self, arrays: Arrays, example: Sequence[Any]) -> None:
        self._arrays, self._example = arrays, arrays.map_arrays(arrays.dense, tuple(example))
        self._varied = {
            id(each)
            for each in arrays.arrays_in(self._example)
            if is_measured(arrays, each) and not has_structure(arrays, each)
        }

    def as_given(self) -> Any:
        return self._arrays.map_arrays(self._arrays.clone, self._example)

    def _vary(self, array: Array) -> Array:
        if id(array) not in self._varied:
            return self._arrays.clone(array)
        return scaled_at_random(self._arrays, array, _JITTER, by_signs=False)

    def draw(self, _: int) -> Any:
        return self._arrays.map_arrays(self._vary, self._example)


def _labels(arrays: Arrays, example: Sequence[Any]) -> dict[str, str]:
    return {
        f"in{index}": f"{str(each.dtype).removeprefix('torch.')}[{','.join(map(str, each.shape))}]"
        for index, each in enumerate(arrays.arrays_in(example)[:8])
    }


@contextmanager
def open_function(
    function: Function, reference: Function, inputs: Inputs, is_fast: bool
) -> Iterator[tuple[Task, str]]:
    """Gives the task and its device. The caller's settings and random numbers are left as found."""
    example = _as_arguments(inputs() if callable(inputs) else inputs)
    arrays, device = _arrays_for(example)
    case = Case(
        draw=lambda _: _as_arguments(inputs()),  # type: ignore[operator]
        make_reference=lambda _: reference,
        make_function=lambda _: function,
        labels=_labels(arrays, example),
        buffer_count=None,
        judges_updates=True,
    )
    if not callable(inputs):
        examples = _Examples(arrays, example)
        case.draw, case.draw_first = examples.draw, examples.as_given
    del example
    with ExitStack() as undo:
        if device != "cpu":
            cuda = arrays.xp.cuda
            arrays.synchronize()
            undo.enter_context(cuda.device(device))
            undo.enter_context(cuda.stream(cuda.default_stream()))
        undo.callback(arrays.restore_random_state, arrays.random_state())
        name = getattr(reference, "__name__", type(reference).__name__)
        task = Task(Problem(name, [case]), arrays, device != "cpu", is_fast)
        undo.callback(task.finish)
        yield task, device
