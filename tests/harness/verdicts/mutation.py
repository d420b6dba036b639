"""Small mechanical changes to a kernel's code, in WGSL or CUDA, one at a time."""

import re
from typing import NamedTuple

SWAPS = {
    "+": ["-"],
    "-": ["+"],
    "*": ["/", "+"],
    "/": ["*"],
    "%": ["/"],
    "+=": ["-=", "="],
    "/=": ["*="],
    "*=": ["/="],
    "<": ["<=", ">"],
    "<=": ["<"],
    ">": [">=", "<"],
    ">=": [">"],
    "==": ["!="],
    "!=": ["=="],
    "&&": ["||"],
    "||": ["&&"],
    ">>": ["<<"],
    "<<": [">>"],
}
CALLS = {
    "max": "min",
    "min": "max",
    "fmaxf": "fminf",
    "exp": "exp2",
    "expf": "exp2f",
    "cos": "sin",
    "sin": "cos",
    "cosf": "sinf",
    "sinf": "cosf",
    "sqrt": "abs",
    "sqrtf": "fabsf",
    "inverseSqrt": "sqrt",
    "rsqrtf": "sqrtf",
    "subgroupAdd": "subgroupMax",
}
# Comments, templates, attributes, directives and declarations outside functions.
NOT_CODE = re.compile(
    r"//.*|\{\{.*?\}\}|\{%.*?%\}|@\w+\(.*?\)|^(#|var<|struct |override |@group).*", re.MULTILINE
)


class Mutant(NamedTuple):
    line: int
    before: str
    after: str  # the whole line, as is `before`
    source: str


def changed_numbers(number):
    digits, suffix = re.fullmatch(r"(.*?)([uf]?)", number).groups()
    if digits.isdigit():
        return [f"{other}{suffix}" for other in (int(digits) + 1, int(digits) - 1) if other >= 0]
    value = float(digits)
    others = [1.0] if value == 0 else [0.0, value * 1.01]
    return [f"{other!r}{suffix}" for other in others]


def edits(source):
    """Each is a span of the source, and what to put there."""
    code = NOT_CODE.sub(lambda found: "#" * len(found[0]), source)
    for found in re.finditer(r"(?<= )[-+*/%<>=!&|]+(?= )", code):
        yield from ((found.span(), other) for other in SWAPS.get(found[0], []))
    for found in re.finditer(r"(?<![\w.])\d+(\.\d*)?(e-?\d+)?[uf]?(?![\w.])", code):
        yield from ((found.span(), other) for other in changed_numbers(found[0]))
    for found in re.finditer(r"\b\w+(?=\()", code):
        if found[0] in CALLS:
            yield found.span(), CALLS[found[0]]
    for found in re.finditer(r"(?<=[ (])-(?=\w)", code):
        yield found.span(), ""
    for found in re.finditer(r" [-+] [a-z]\w*(?=[);])", code):  # a term, such as eps or a maximum
        yield found.span(), ""
    for found in re.finditer(r"for \([^;]*; \w+ < [^;]*(;) \w+(\+\+)?", code):
        yield found.span(1), " - 1;"
        if found[2]:
            yield found.span(2), " += 2"
    for found in re.finditer(r"\b(\w+Barrier|__sync\w+)\(\);|\breturn;", code):
        yield found.span(), ";"


def mutants(source):
    for (begin, end), replacement in sorted(edits(source)):
        changed = source[:begin] + replacement + source[end:]
        line = source.count("\n", 0, begin)
        before, after = (text.split("\n")[line].strip() for text in (source, changed))
        yield Mutant(line + 1, before, after, changed)
