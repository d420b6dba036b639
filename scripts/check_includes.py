#!/usr/bin/env python3
"""Fails if a file includes what the table of folders in docs/architecture.md does not allow it.

scripts/check_includes.py [ROOT]
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from pathlib import Path

TABLE = "docs/architecture.md"
PUBLIC = "include/assay/"
SOURCE_FOLDERS = ("include", "src", "cli", "scripts", "python", "examples")
SOURCE_SUFFIXES = (".c", ".h", ".cu", ".cuh")

# A folder, and the short names of those that it may include.
Rules = dict[str, list[str]]


def short_name(folder: str) -> str:
    return folder.removeprefix("src/").removesuffix("/")


def read_rules(root: Path) -> Rules:
    page = (root / TABLE).read_text(encoding="utf-8")
    rows = re.findall(r"^\| `(\S+/)` \|.*\|([^|]*)\|$", page, re.MULTILINE)
    return {folder: re.findall(r"`(\S+)`", allowed) for folder, allowed in rows}


def upward_rules(rules: Rules) -> Iterator[str]:
    """A row may name only those before it, so that the table itself has no cycle."""
    earlier: list[str] = []
    for folder, allowed in rules.items():
        for name in allowed:
            if name not in earlier:
                yield f"{TABLE}: {folder} may include {name}, which is not a row above it"
        earlier.append(short_name(folder))


def place_of(path: str, rules: Rules) -> tuple[str, str] | None:
    """The innermost row that holds a file, and its folder, in which any * is filled in."""
    places = [
        (row, found.group())
        for row in rules
        if (found := re.match(re.escape(row).replace(r"\*", "[^/]+"), path))
    ]
    return max(places, key=lambda place: len(place[1]), default=None)


def includes_of(file: Path, root: Path) -> Iterator[tuple[int, str]]:
    """The line and path of each file of the project that it includes, in quotes or not."""
    for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), 1):
        if directive := re.match(r'\s*#\s*include\s*["<]([^">]+)', line):
            for folder in (file.parent, root / "src", root / "include"):
                target = (folder / directive[1]).resolve()
                if target.is_file() and target.is_relative_to(root):
                    yield number, target.relative_to(root).as_posix()
                    break


def wrong_includes(file: Path, root: Path, rules: Rules) -> Iterator[str]:
    path = file.relative_to(root).as_posix()
    place = place_of(path, rules)
    if not place:
        yield f"{path}: its folder has no row in {TABLE}"
        return
    row, folder = place
    for number, target in includes_of(file, root):
        their_row, their_folder = place_of(target, rules) or (target, target)
        if their_folder not in (folder, PUBLIC) and short_name(their_row) not in rules[row]:
            yield f"{path}:{number}: {folder} may not include {target}; see {TABLE}"


def main() -> int:
    root = Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parent.parent).resolve()
    rules = read_rules(root)
    faults = list(upward_rules(rules))
    for folder in SOURCE_FOLDERS:
        for file in sorted((root / folder).rglob("*")):
            if file.suffix in SOURCE_SUFFIXES:
                faults += wrong_includes(file, root, rules)
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
