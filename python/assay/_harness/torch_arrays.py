"""What the harness does to PyTorch's tensors, on one device."""

import copy
import re
import warnings
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy
import torch
from torch.overrides import TorchFunctionMode

from .answers import RefusalError
from .arrays import POISON, Array, Arrays, FloatType, Ops, Setting, host_bytes
from .trees import leaves, map_leaves

_NARROW = torch.float32, torch.float16, torch.bfloat16
_PACKED = getattr(torch, "float4_e2m1fn_x2", None)  # which has no arithmetic


class _Float64(TorchFunctionMode):  # type: ignore[misc]
    """Widens every tensor that a function touches, its own weights and its casts included."""

    def __init__(self) -> None:
        super().__init__()
        self._copies: dict[int, tuple[Array, Array]] = {}  # so that an update in place is kept

    def widen(self, value: Any) -> Any:
        if isinstance(value, torch.dtype) and value in _NARROW:
            return torch.float64
        if not isinstance(value, torch.Tensor) or value.dtype not in _NARROW:
            return value
        if id(value) not in self._copies:
            self._copies[id(value)] = value, value.double()
        return self._copies[id(value)][1]

    def __torch_function__(
        self, function: Any, _: object, arguments: Any = (), keywords: Any = None
    ) -> Any:
        if function in (torch.Tensor.float, torch.Tensor.half, torch.Tensor.bfloat16):
            return self.widen(arguments[0]).double()
        if function is torch.Tensor.view and isinstance(arguments[-1], torch.dtype):
            raise TypeError("it reads the bits of one type as another")
        arguments, keywords = map_leaves(self.widen, (arguments, keywords or {}))
        return function(*arguments, **keywords)


class _Watching(TorchFunctionMode):  # type: ignore[misc]
    """Notes products, and an op that would stop a GPU for good if a float were out of range."""

    _NAMES = ("binary_cross_entropy", "multinomial", "bernoulli", "poisson", "_assert_async")
    _CASTS = ("long", "int", "to", "type", "searchsorted", "bucketize")  # which may give an index
    _PRODUCTS = re.compile("mm$|mv$|dot$|matmul|linear|conv|einsum|attention|lstm|gru|rnn")

    found = ""
    has_products = False

    def __torch_function__(
        self, function: Any, _: object, arguments: Any = (), keywords: Any = None
    ) -> Any:
        result, name = function(*arguments, **(keywords or {})), getattr(function, "__name__", "")
        self.has_products |= bool(self._PRODUCTS.search(name))
        if name in self._NAMES:
            self.found = f"calls {name}"
        elif name in self._CASTS and getattr(result, "dtype", None) in (torch.int32, torch.int64):
            floats = [x for x in arguments if isinstance(x, torch.Tensor) and x.is_floating_point()]
            self.found = "makes indices of floats" if floats else self.found
        return result


def _attribute(owner: object, name: str) -> Setting:
    return Setting(lambda: getattr(owner, name), lambda value: setattr(owner, name, value))


class TorchArrays(Arrays):
    xp = torch
    noun = "torch.Tensor"
    types = Arrays.types | {
        "bf16": "bfloat16",
        "f8_e4m3": "float8_e4m3fn",
        "f8_e5m2": "float8_e5m2",
    }

    def __init__(self, device: str) -> None:
        self.on_gpu = not device.startswith("cpu")
        self.device = torch.device(device if self.on_gpu else "cpu")
        if self.on_gpu and not torch.cuda.is_available():
            raise RefusalError("usage", "this PyTorch cannot use CUDA; add --device cpu")
        if self.on_gpu:
            self.chunk = 1 << 24
            torch.cuda.init()
        self._synchronize = torch.cuda.synchronize

    # ---- Kinds ----

    def is_array(self, value: object) -> bool:
        return isinstance(value, torch.Tensor)

    def is_plain(self, value: object) -> bool:
        return type(value) in (torch.Tensor, torch.nn.Parameter) or super().is_plain(value)

    def is_here(self, array: Array) -> bool:
        return bool(self.is_array(array) and array.device == self.device) or not self.on_gpu

    def float_type(self, array: Array) -> FloatType | None:
        if not (array.is_floating_point() or array.is_complex()) or array.dtype == _PACKED:
            return None
        facts = torch.finfo(array.dtype)
        return FloatType(facts.eps / 2, facts.smallest_normal * facts.eps, facts.max)

    def is_real(self, array: Array) -> bool:
        return bool(array.is_floating_point() and array.element_size() > 1)

    def shares_memory(self, first: Array, second: Array) -> bool:
        return bool(first.untyped_storage().data_ptr() == second.untyped_storage().data_ptr())

    # ---- Memory ----

    def adopt(self, address: int, count: int) -> Array:
        if not self.on_gpu:
            return torch.from_numpy(host_bytes(address, count))
        interface = {"shape": (count,), "typestr": "|u1", "data": (address, False), "version": 2}
        return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface))

    def poisoned(self, count: int) -> Array:
        return torch.full((count,), POISON, dtype=torch.uint8, device=self.device)

    def dense(self, array: Array) -> Array:
        return array

    def span(self, array: Array) -> Array:
        last = sum(
            (size - 1) * step for size, step in zip(array.shape, array.stride(), strict=True)
        )
        return array.detach().as_strided((last + 1 if array.numel() else 0,), (1,))

    def layout(self, array: Array) -> object:
        return array.dtype, array.shape, array.stride(), array.device

    def like(self, memory: Array, array: Array) -> Array:
        """It has a storage of its own, since some code takes that for granted."""
        start = memory.storage_offset()
        storage = memory.untyped_storage()[start : start + len(memory)]
        view = torch.empty(0, dtype=array.dtype, device=memory.device)
        return view.set_(storage, 0, array.shape, array.stride()).requires_grad_(
            array.requires_grad
        )

    def clone(self, array: Array) -> Array:
        copied = self.bytes_of(array).clone().view(array.dtype)
        return copied.as_strided(array.shape, array.stride()).requires_grad_(array.requires_grad)

    def packed_copy(self, value: Any) -> Array:
        if not self.is_array(value):
            value = torch.from_numpy(super().packed_copy(value))
        if value.dtype == _PACKED:
            return value.view(torch.uint8).contiguous().clone().view(_PACKED)
        return value.detach().to(self.device, copy=True, memory_format=torch.contiguous_format)

    def flat(self, array: Array) -> Array:
        values = array.detach().view(torch.uint8) if array.dtype == _PACKED else array.detach()
        values = torch.view_as_real(values.resolve_conj()) if values.is_complex() else values
        return values.resolve_neg().contiguous().view(-1)

    def take(self, values: Array, indices: Array) -> Array:
        """Not every type can be indexed, but its bytes can."""
        items = values.view(torch.uint8).view(-1, values.itemsize)
        return items[indices].view(values.dtype).squeeze(-1)

    def wide(self, array: Array) -> Array:
        return array.double()

    def to_host(self, array: Array) -> Array:
        return array.detach().cpu().numpy()

    def from_host(self, array: Array) -> Array:
        return torch.from_numpy(array).to(self.device)

    # ---- Values ----

    def seed(self, seed: int) -> None:
        super().seed(seed)
        torch.manual_seed(seed)

    def _generators(self) -> list[Any]:
        on_gpu = [torch.cuda.default_generators[self.device.index]] if self.on_gpu else []
        return [torch.default_generator, *on_gpu]

    def random_state(self) -> list[Any]:
        return super().random_state() + [each.get_state().tolist() for each in self._generators()]

    def restore_random_state(self, state: list[Any]) -> None:
        super().restore_random_state(state)
        for generator, own in zip(self._generators(), state[2:], strict=True):
            generator.set_state(torch.tensor(own, dtype=torch.uint8, device="cpu"))

    def uniform(self, count: int) -> Array:
        return torch.rand(count, dtype=torch.float64, device=self.device)

    def repeat(self, tile: Array, target: Array) -> None:
        super().repeat(tile.to(target.dtype), target.detach())

    def put(self, target: Array, positions: Array, values: Array) -> None:
        index = tuple(each.tolist() for each in numpy.unravel_index(positions, target.shape))
        target.detach()[index] = torch.from_numpy(values).to(target.device, target.dtype)

    def row_medians(self, values: Array) -> Array:
        middle = ((~values.isnan()).sum(1, keepdim=True) - 1).clamp(min=0) // 2
        return values.sort(1).values.gather(1, middle)

    # ---- Running ----

    def make_current(self) -> None:
        if self.on_gpu:
            torch.cuda.set_device(self.device)

    def synchronize(self) -> None:
        if self.on_gpu:
            self._synchronize(self.device)

    def settings(self) -> list[Setting]:
        matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
        return [
            Setting(torch.get_float32_matmul_precision, torch.set_float32_matmul_precision),
            *(_attribute(cudnn, name) for name in ("allow_tf32", "benchmark", "deterministic")),
            _attribute(cudnn, "enabled"),
            *(_attribute(each, "fp32_precision") for each in (torch.backends, matmul, cudnn)),
            _attribute(matmul, "allow_fp16_reduced_precision_reduction"),
            _attribute(matmul, "allow_bf16_reduced_precision_reduction"),
            _attribute(matmul, "allow_fp16_accumulation"),
            Setting(torch.are_deterministic_algorithms_enabled, torch.use_deterministic_algorithms),
            Setting(torch.get_default_dtype, torch.set_default_dtype),
            Setting(torch.is_grad_enabled, torch.set_grad_enabled),
            Setting(torch.get_num_threads, torch.set_num_threads),
            *[Setting(torch.cuda.current_stream, torch.cuda.set_stream)] * self.on_gpu,
        ]

    def namespaces(self) -> list[Any]:
        layers = [each for each in vars(torch.nn).values() if isinstance(each, type)]
        clocks = [torch.cuda, torch.cuda.Event, torch.cuda.Stream]
        return [torch, torch.Tensor, torch.nn.functional, torch.linalg, *layers, *clocks]

    def call_in_float64(self, function: Callable[..., Any], arguments: Any) -> tuple[Any, Any]:
        if isinstance(function, torch.nn.Module):  # which may keep what it is given
            function = copy.deepcopy(function)
        with torch.no_grad():
            widened = self.map_arrays(
                lambda each: self._widened(each).requires_grad_(each.requires_grad), arguments
            )
        with _Float64(), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # such as of weights that are no longer in one piece
            return function(*widened), widened

    def _widened(self, value: Any) -> Any:
        return value.double() if value.dtype in _NARROW else self.clone(value)

    def watch_ops(self, call: Callable[[], Any]) -> tuple[Any, Ops]:
        with _Watching() as mode:
            return call(), Ops(mode.found, mode.has_products)

    def count_flops(self, call: Callable[[], Any]) -> tuple[Any, int]:
        """Of products, convolutions and attention, as PyTorch counts them."""
        from torch.utils.flop_counter import FlopCounterMode

        with FlopCounterMode(display=False) as counter:
            results = call()
        return results, int(counter.get_total_flops())

    # ---- Modules ----

    def is_module(self, function: object) -> bool:
        return isinstance(function, torch.nn.Module)

    def parameters(self, function: Any) -> dict[str, Array]:
        return dict(function.named_parameters()) if self.is_module(function) else {}

    def other_tensors(self, module: Any) -> list[Array]:
        held = leaves([vars(each) for each in module.modules()])
        tensors = self.arrays_in([held, [self.parameters(each) for each in held]])
        registered = set(map(id, module.parameters()))
        return [each for each in tensors if id(each) not in registered]
