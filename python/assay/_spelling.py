"""Names as people type them, read as the command reads them."""

from collections.abc import Iterable

import numpy as np

from ._errors import ArgumentError
from ._library import TYPES
from ._type_names import ALIASES, PREFIXES

TypeLike = object  # a name, or a dtype of NumPy or PyTorch


def _letters(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")


_TYPE_NAMES = {_letters(name): name for name in TYPES} | {
    _letters(alias): name for alias, name in ALIASES.items() if name in TYPES
}


def type_name(given: TypeLike) -> str:
    """Our own name for a type: "f16" for "FP16", `numpy.float16` or `torch.half`."""
    typed = np.dtype(given).name if isinstance(given, type) else str(given)
    prefix = next((each for each in PREFIXES if typed.lower().startswith(each)), "")
    name = _TYPE_NAMES.get(_letters(typed[len(prefix) :]))
    if name is None:
        raise ArgumentError(f"there is no type {typed}; the types are {', '.join(TYPES)}")
    return name


def word_index(given: object, words: Iterable[str]) -> int | None:
    """Which of an enum's words is meant, in any letter case."""
    typed = _letters(str(given))
    return next((index for index, word in enumerate(words) if _letters(word) == typed), None)
