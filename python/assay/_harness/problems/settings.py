"""The `name=value` words of a command, which change a problem's sizes."""

import ast
import itertools
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from ..answers import RefusalError

_MOST_CASES = 4096


def _read_value(text: str) -> Any:
    with suppress(ValueError, SyntaxError):
        return ast.literal_eval(text.strip())
    return text.strip()


class Settings:
    """If it `is_lenient`, a name that the problem lacks is taken to be for another problem."""

    def __init__(self, words: list[str], is_lenient: bool) -> None:
        texts = {name.strip(): text for name, _, text in (each.partition("=") for each in words)}
        math = texts.pop("math", "exact").strip().lower()
        if math not in ("exact", "fast"):
            raise RefusalError("usage", f"math must be exact or fast, not '{math}'")
        self.is_fast, self._is_lenient = math == "fast", is_lenient
        for name, text in texts.items():
            if re.search(r"\d,0\d\d\b", text):
                raise RefusalError("usage", f"{name}={text} would be two numbers; use no comma")
        self._sweeps = {
            name: [_read_value(each) for each in text.split(",")] for name, text in texts.items()
        }

    def combinations(self, known: Iterable[str]) -> list[dict[str, Any]]:
        names = list(dict.fromkeys(known))
        if not self._is_lenient and (unknown := [n for n in self._sweeps if n not in names]):
            there = ", ".join([*names, "math"])
            raise RefusalError("usage", f"the problem has no '{unknown[0]}'; it has {there}")
        sweeps = {name: values for name, values in self._sweeps.items() if name in names}
        products = list(itertools.islice(itertools.product(*sweeps.values()), _MOST_CASES + 1))
        if len(products) > _MOST_CASES:
            raise RefusalError("usage", f"the settings make over {_MOST_CASES} cases")
        return [dict(zip(sweeps, values, strict=True)) for values in products]

    def apply(self, points: list[dict[str, Any]]) -> list[tuple[int, dict[str, Any]]]:
        """Each point with each combination, and its index. Those that become alike come once."""
        found: list[tuple[int, dict[str, Any]]] = []
        for changes in self.combinations(name for point in points for name in point):
            for index, point in enumerate(points):
                if not changes or all(point | changes != earlier for _, earlier in found):
                    found.append((index, point | changes))
        return found
