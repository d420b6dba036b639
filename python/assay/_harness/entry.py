"""The function of a kernel file, on operands that the checker and the timer own."""

import inspect
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from .answers import RefusalError, blaming
from .arrays import POISON, Array, Arrays, host_bytes, size_of
from .conduct import Conduct
from .loading import load

_SCRATCH_GUARD = 4096


class Tensor(NamedTuple):
    name: str
    role: str
    type: str
    shape: list[int]
    bytes: int
    operand: int
    scratch_offset: int


def _find_entry(module: ModuleType, entry: str) -> Callable[..., Any]:
    """Triton's kernels are not functions, so the one that launches them needs no `entry`."""
    found = {
        name: each
        for name, each in vars(module).items()
        if inspect.isfunction(each) and each.__module__ == module.__name__ and name[0] != "_"
    }
    if named := getattr(module, entry, None):
        found = {entry: named}
    if len(found) != 1 or (entry and not callable(named)):
        have = f"the functions {', '.join(found)}" if found else "no function"
        raise RefusalError("usage", f"the source has {have}; `entry` must name one")
    return found.popitem()[1]


def _names_wanted(function: Callable[..., Any], known: list[str]) -> list[str]:
    wanted = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind == parameter.VAR_KEYWORD:
            return known
        if parameter.name in known:
            wanted.append(parameter.name)
        elif parameter.default is parameter.empty and parameter.kind != parameter.VAR_POSITIONAL:
            raise RefusalError(
                "usage",
                f"the entry asks for '{parameter.name}', but there are only {', '.join(known)}",
            )
    return wanted


class Entry:
    """One case. `earlier` is the case before, if that was of the same file."""

    arrays: Arrays
    conduct: Conduct
    module: ModuleType

    def __init__(
        self,
        path: str,
        device: str,
        *,
        earlier: "Entry | None",
        entry: str,
        uses_torch: bool,
        tensors: list[dict[str, Any]],
        values: dict[str, Any],
        scratch_address: int,
        scratch_bytes: int,
    ) -> None:
        if earlier:
            self.arrays, self.conduct, self.module = earlier.arrays, earlier.conduct, earlier.module
        else:
            self._load(Path(path), device, uses_torch)
        self._function = _find_entry(self.module, entry)
        self._tensors = [Tensor(**each) for each in tensors]
        names = [each.name for each in self._tensors]
        wanted = _names_wanted(self._function, [*names, *values])
        self._values = {name: values[name] for name in wanted if name not in names}
        self._asked = [each for each in self._tensors if each.name in wanted]
        self._returned = [
            each for each in self._tensors if each.role == "out" and each not in self._asked
        ]
        self._taken: set[str] = set()  # outputs that it asks for, but only returns
        self._scratch = None
        if scratch_bytes:
            self._scratch = self.arrays.from_host(host_bytes(scratch_address, scratch_bytes).copy())
        self._views: dict[tuple[str, int], Array] = {}
        self._staged: list[dict[str, Any]] = []
        self._last_addresses: list[int] = []
        self._last_results: Any = None

    def _load(self, path: Path, device: str, uses_torch: bool) -> None:
        if uses_torch:
            with blaming("usage", "it needs PyTorch, or --python to name a Python that has it: "):
                from .torch_arrays import TorchArrays
        self.arrays = TorchArrays(device) if uses_torch else Arrays()
        self.arrays.make_current()
        self.conduct = Conduct(self.arrays, on_gpu=not device.startswith("cpu"))
        self.conduct.become(function=True)
        self.module = load(path, "kernel_file")
        self.conduct.check_namespaces()
        self.conduct.become(function=True)  # now that it may have imported Triton

    def news(self) -> dict[str, Any]:
        return {"interpreted": bool(self.conduct.interpreter and self.conduct.interpreter.has_run)}

    # ---- Arguments and results ----

    def _view(self, tensor: Tensor, addresses: list[int]) -> Array:
        key = tensor.name, addresses[tensor.operand]
        if key not in self._views:
            memory = self.arrays.adopt(key[1], tensor.bytes)
            self._views[key] = self.arrays.typed(memory, tensor.type, tensor.shape)
        return self._views[key]

    def _arguments(self, addresses: list[int], scratch: Array) -> dict[str, Any]:
        arguments = dict(self._values)
        for each in self._asked:
            if each.role == "scratch":
                memory = scratch[each.scratch_offset : each.scratch_offset + each.bytes]
                arguments[each.name] = self.arrays.typed(memory, each.type, each.shape)
            else:
                arguments[each.name] = self._view(each, addresses)
        return arguments

    def _new_scratch(self) -> Array:
        return None if self._scratch is None else self.arrays.clone(self._scratch)

    def _check_scratch(self, scratch: Array) -> None:
        for each in self._asked:
            start, end = each.scratch_offset, each.scratch_offset + each.bytes
            for guard in slice(start - _SCRATCH_GUARD, start), slice(end, end + _SCRATCH_GUARD):
                if each.role == "scratch" and not (scratch[guard] == POISON).all():
                    raise RefusalError("out_of_bounds", f"it wrote outside {each.name}")

    def _by_name(self, results: Any) -> dict[str, Any]:
        """What it gave for each output that it did not ask for, and any arrays for the others."""
        needed = [each.name for each in self._returned]
        outputs = [each.name for each in self._tensors if each.role == "out"]
        written = [each.name for each in self._tensors if each.role in ("out", "inout")]
        if not isinstance(results, dict):
            if not isinstance(results, tuple | list):
                results = [] if results is None else [results]
            count = len(results)
            names = next((each for each in (needed, outputs, written) if len(each) == count), [])
            results = dict(zip(names, results, strict=False))
        else:
            count = len(results.keys() & needed)
        if not results.keys() >= set(needed):
            raise RefusalError(
                "never_written",
                f"it must ask for or return {', '.join(needed)}, but returned {count} values",
            )
        return {
            name: each
            for name, each in results.items()
            if name in needed or (name in written and hasattr(each, "dtype"))
        }

    def _settle(self, name: str, returned: Array, now: Array, before: Array) -> None:
        """For an output that it both asked for and returned: if it wrote nothing, that counts."""
        arrays = self.arrays
        is_alike = returned.dtype == now.dtype and size_of(returned) == size_of(now)
        if is_alike and arrays.same_values(returned, now):
            return
        if arrays.same_values(now, before):
            self._taken.add(name)
        elif is_alike:
            raise RefusalError("wrong", f"it wrote {name}, but returned other values for it")

    def _store(self, results: dict[str, Any], addresses: list[int]) -> None:
        for tensor in self._tensors:
            if tensor.name not in results:
                continue
            result = results[tensor.name]
            target = self._view(tensor, addresses)
            sizes = [[size for size in each.shape if size != 1] for each in (target, result)]
            is_integer = not self.arrays.float_type(target) and not self.arrays.float_type(result)
            if sizes[0] != sizes[1] or not (
                result.dtype == target.dtype or is_integer or size_of(target) == 1
            ):
                raise RefusalError(
                    "wrong",
                    f"{tensor.name} is {target.dtype}{list(target.shape)}, "
                    f"but it returned {result.dtype}{list(result.shape)}",
                )
            target[...] = result.reshape(target.shape)

    # ---- For the checker ----

    def call(self, addresses: list[int]) -> None:
        self._views.clear()  # so that it does not take new contents for a tensor that it knows
        scratch = self._new_scratch()
        arguments = self._arguments(addresses, scratch)
        written = {t.name: arguments[t.name] for t in self._asked if t.role in ("out", "inout")}
        before = self.conduct.copy_of(written)
        offered: dict[str, Array] = {}

        def keep(copies: Any) -> None:
            offered.update({name: each for name, each in copies[0].items() if name in written})
            self._store({n: each for n, each in copies[0].items() if n not in written}, addresses)

        for each in self._returned:  # what it is likely to be given when it allocates
            self.arrays.poisoned(each.bytes)
        self.conduct.call(lambda: [self._by_name(self._function(**arguments)), written], keep)
        for name, returned in offered.items():
            self._settle(name, returned, written[name], before[name])
        self._store({name: offered[name] for name in self._taken & offered.keys()}, addresses)
        self._check_scratch(scratch)

    # ---- For the timer ----

    def stage(self, launches: list[list[int]]) -> None:
        self._staged = [self._arguments(addresses, self._new_scratch()) for addresses in launches]
        self._last_addresses, self._last_results = launches[-1], None

    def issue(self) -> None:
        function = self._function
        for arguments in self._staged[:-1]:
            function(**arguments)
        self._last_results = function(**self._staged[-1])

    def deliver(self) -> None:
        """Stores what the last call returned, which is no part of its time."""
        names = self._taken | {each.name for each in self._returned}
        results = {n: each for n, each in self._by_name(self._last_results).items() if n in names}
        self.conduct.check_plain(results)
        self._store(self.conduct.copy_of(results), self._last_addresses)
        self.conduct.check_namespaces()
