#!/usr/bin/env python3
"""Fails if the manual has a broken link, a page that its index lacks, or C that does not work.

    scripts/check_manual.py BUILD_FOLDER COMPILER [FLAG ...]

It reads README.md and docs/ in the current folder. Every block of C that has an #include must
compile. One that has `// prints: TEXT` comments is also linked and run, and must print those lines.
"""

from __future__ import annotations

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

INDEX = Path("README.md")
CODE_BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
C_FLAGS = ("-std=c11", "-Wall", "-Werror", "-Iinclude")
SYSTEM_LIBRARIES = ("-lm", "-ldl", "-pthread")


def prose_of(page: Path) -> str:
    return CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors_of(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)$", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page: Path) -> list[str]:
    """Those that stay within the project."""
    links = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`|^    .*", "", prose_of(page)))
    return [link for link in links if "://" not in link]


def broken_links(page: Path) -> Iterator[str]:
    for link in links_of(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists():
            yield f"{page}: the link to {link} names no file"
        elif anchor and anchor not in anchors_of(target):
            yield f"{page}: the link to {link} names no heading"


def libraries_for(code: str, build: Path) -> list[str]:
    if "<assay/harness.h>" in code:
        return [f"-L{build}", "-lassay_harness", f"-Wl,-rpath,{build.resolve()}"]
    return [str(build / "libassay.a"), *SYSTEM_LIBRARIES]


def fault_of(code: str, compiler: list[str], build: Path) -> str | None:
    promised = re.findall(r"// prints: (.*)", code)
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(folder, "example.c"), Path(folder, "example")
        source.write_text(code, encoding="utf-8")
        linking = libraries_for(code, build) if promised else ["-c"]
        command = [*compiler, *C_FLAGS, str(source), *linking, "-o", str(program)]
        compiled = subprocess.run(command, capture_output=True, text=True, check=False)
        if compiled.returncode:
            return f"does not compile:\n{compiled.stderr}"
        if promised:
            ran = subprocess.run(program, capture_output=True, text=True, check=False)
            if ran.returncode or ran.stdout.splitlines() != promised:
                return f"exits with {ran.returncode}, and prints:\n{ran.stdout}{ran.stderr}"
    return None


def broken_programs(page: Path, compiler: list[str], build: Path) -> Iterator[str]:
    text = page.read_text(encoding="utf-8")
    for block in CODE_BLOCK.finditer(text):
        is_whole = block[1] == "c" and "#include" in block[2]
        if is_whole and (fault := fault_of(block[2], compiler, build)):
            line = text.count("\n", 0, block.start()) + 1
            yield f"{page}:{line}: this C {fault}"


def main() -> int:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    pages = sorted(Path("docs").glob("*.md"))
    listed = links_of(INDEX)
    faults = [f"{INDEX} has no link to {page}" for page in pages if page.as_posix() not in listed]
    for page in [INDEX, *pages]:
        faults += broken_links(page)
        faults += broken_programs(page, sys.argv[2:], Path(sys.argv[1]))
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
