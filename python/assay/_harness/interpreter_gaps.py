"""Where Triton's interpreter differs from a GPU: what is mended here, and what needs a GPU.

It keeps bf16 and 8-bit floats as unsigned integers, adds those as integers, and truncates to them.
Here they are widened to float32 for each operation, and its result is rounded to nearest.
"""

import traceback
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy
import torch
import triton.language as tl
from triton.language.extra import libdevice
from triton.language.extra.cuda import libdevice as cuda_libdevice
from triton.runtime import interpreter
from triton.runtime.interpreter import InterpreterBuilder, ReduceScanOpInterface, TensorHandle

Function = Callable[..., Any]


class LackError(Exception):
    """Names something that only a GPU can run."""


def find_lack(failure: BaseException) -> str:
    """What the interpreter lacks, if that is why a kernel failed; otherwise ""."""
    while failure.__cause__:
        failure = failure.__cause__
    frames = traceback.extract_tb(failure.__traceback__)
    if isinstance(failure, LackError):
        return str(failure)
    if isinstance(failure, AttributeError) and isinstance(failure.obj, InterpreterBuilder):
        return str(failure.name).removeprefix("create_")
    if "`_semantic` argument must be provided" in str(failure):
        return f"what this line calls: {frames[-2].line}"
    is_its_own = frames and frames[-1].filename == interpreter.__file__
    if is_its_own and (
        isinstance(failure, NotImplementedError) or "unsupported" in str(failure).lower()
    ):
        return frames[-1].name.removeprefix("create_")
    return ""


# ---- Narrow floats ----

_NARROW = {"bf16": torch.bfloat16, "fp8e4nv": torch.float8_e4m3fn, "fp8e5": torch.float8_e5m2}


def _is_narrow(kind: Any) -> bool:
    if kind.scalar.is_fp8() and kind.scalar.name not in _NARROW:
        raise LackError(f"arithmetic in {kind.scalar.name}")
    return kind.scalar.name in _NARROW


def _widened(handle: Any) -> Any:
    if not isinstance(handle, TensorHandle) or not _is_narrow(handle.dtype):
        return handle
    bits = torch.from_numpy(numpy.array(handle.data))
    return TensorHandle(bits.view(_NARROW[handle.dtype.scalar.name]).float().numpy(), tl.float32)


def _rounded(values: Any, kind: Any) -> Any:
    bits = interpreter._get_np_dtype(kind.scalar)
    if not _is_narrow(kind):
        return TensorHandle(values.astype(bits), kind.scalar)
    narrow, wide = _NARROW[kind.scalar.name], torch.from_numpy(numpy.array(values, numpy.float32))
    if kind.scalar.is_fp8():  # a GPU's conversion saturates
        wide = wide.clamp(torch.finfo(narrow).min, torch.finfo(narrow).max)
    return TensorHandle(wide.to(narrow).view(getattr(torch, bits.name)).numpy(), kind.scalar)


def _cast(_: Any, source: Any, kind: Any, rounding: Any = None) -> Any:
    if rounding not in (None, interpreter._ir.ROUNDING_MODE.RTNE):
        raise LackError("rounding towards zero")
    return _rounded(_widened(source).data, kind)


def _in_float32(method: Function, typed_like: int) -> Function:
    """The result has the type of that argument, unless it is a comparison's."""

    def compute(builder: Any, *arguments: Any) -> Any:
        result, kind = method(builder, *map(_widened, arguments)), arguments[typed_like].dtype
        if result.data.dtype == bool:
            return TensorHandle(result.data, tl.int1)
        return _rounded(result.data, kind) if _is_narrow(kind) else result

    return compute


def _reducing_in_float32(apply: Function) -> Function:
    def reduce(operation: Any, given: Any) -> Any:
        if not isinstance(given, tuple) or not any(_is_narrow(each.dtype) for each in given):
            return apply(operation, given)
        wide = tuple(each.to(tl.float32) if _is_narrow(each.dtype) else each for each in given)
        pairs = zip(apply(operation, wide), given, strict=True)
        return tuple(result.to(each.dtype) for result, each in pairs)

    return reduce


# ---- libdevice, whose functions are empty until a compiler fills them in ----

_SAME_IN_TORCH = """abs acos acosh asin asinh atan atan2 atanh ceil copysign cos cosh erf erfc
    erfinv exp exp2 expm1 floor fmod hypot lgamma log log10 log1p log2 pow rsqrt sin sinh sqrt tan
    tanh trunc"""
_LIBDEVICE: dict[str, Function] = {
    **{name: getattr(torch, name) for name in _SAME_IN_TORCH.split()},
    **dict.fromkeys(["fma", "fma_rn"], lambda x, y, z: x * y + z),
    **dict.fromkeys(["div_rn", "fast_dividef"], torch.div),
    **dict.fromkeys(["rint", "nearbyint"], torch.round),
    **{"fast_expf": torch.exp, "fast_logf": torch.log, "sqrt_rn": torch.sqrt},
    **{"isnan": torch.isnan, "isinf": torch.isinf},
}


def _libdevice_function(name: str) -> Function:
    def compute(*arguments: Any) -> Any:
        if name not in _LIBDEVICE:
            raise LackError(f"libdevice.{name}")
        tensors = [interpreter.interpreter_semantic.to_tensor(each) for each in arguments]
        kind = tensors[0].dtype
        if kind not in (tl.float32, tl.float64):
            raise LackError(f"libdevice.{name} of {kind}")
        wide = (torch.from_numpy(_widened(each.handle).data.astype(float)) for each in tensors)
        values = _LIBDEVICE[name](*wide).numpy()
        kind = tl.int1 if values.dtype == bool else kind
        is_block = any(each.type.is_block() for each in tensors)
        return tl.tensor(
            _rounded(values, kind), tl.block_type(kind, list(values.shape)) if is_block else kind
        )

    return compute


def libdevice_in(names: Mapping[str, Any]) -> dict[str, Function]:
    """A function that works, for each of libdevice's among a module's names."""
    modules = libdevice.__name__, cuda_libdevice.__name__
    return {
        name: _libdevice_function(each.__name__)
        for name, each in names.items()
        if callable(each) and getattr(each, "__module__", "") in modules
    }


# ---- All of it ----


def replacements() -> Iterator[tuple[object, str, Function]]:
    """Each is an owner, a name, and what is to have that name."""
    builder, convert = InterpreterBuilder, interpreter._implicit_cvt

    def as_argument(value: Any) -> Any:
        if not isinstance(value, float | bool):
            return convert(value)
        kind = tl.int1 if isinstance(value, bool) else tl.float32
        return tl.tensor(_rounded(numpy.array([value]), kind), kind)

    yield interpreter, "_implicit_cvt", as_argument
    yield builder, "cast_impl", _cast
    yield builder, "create_fp_to_fp", _cast
    yield builder, "get_bf16", lambda _, value: _rounded(numpy.array([value]), tl.bfloat16)
    typed_like = {"unary_op": 0, "binary_op": 0, "ternary_op": 2, "create_fma": 2, "create_dot": 2}
    for name, index in typed_like.items():
        yield builder, name, _in_float32(getattr(builder, name), index)
    yield ReduceScanOpInterface, "apply", _reducing_in_float32(ReduceScanOpInterface.apply)
    # A GPU's pass over a NaN.
    yield builder, "create_maxnumf", lambda self, x, y: self.binary_op(x, y, numpy.fmax)
    yield builder, "create_minnumf", lambda self, x, y: self.binary_op(x, y, numpy.fmin)
    for module in libdevice, cuda_libdevice:
        for name, function in libdevice_in(vars(module)).items():
            yield module, name, function
