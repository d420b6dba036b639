"""What a problem set, or assay.check, gives the harness to work on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

Function = Callable[..., Any]

# Takes the arguments, the function's results and the reference's. Gives why they fail, or "".
Rule = Callable[[Any, Any, Any], str]


@dataclass
class Case:
    """Each function here takes a seed, with which the global generators have been seeded too."""

    draw: Callable[[int], Sequence[Any]]  # the arguments of one call
    make_reference: Callable[[int], Function]
    make_function: Callable[[int], Function]
    draw_first: Callable[[], Sequence[Any]] | None = None  # for the first round, in its place
    labels: dict[str, Any] = field(default_factory=dict)
    their_rule: Rule | None = None
    is_timed: bool = True
    input_names: Sequence[str] = ()  # if the reference's signature does not give them
    output_names: Sequence[str] = ()

    # Inputs that are only there to receive results: the last so many, or None to find them.
    buffer_count: int | None = 0
    judges_updates: bool = False  # an input that the reference changes is one of its results


@dataclass
class Problem:
    name: str
    cases: list[Case]
    benchmark: str = ""
    namespaces: Sequence[Any] = ()  # of the reference's own, in which nothing may be replaced
