"""Compiles a kernel file, and runs none of it. The arguments are its path and any entry.

It prints Python's version and then any message. The statuses are those of function_syntax.c.
"""

import platform
import re
import symtable
import sys
import tokenize
import traceback

DOES_NOT_COMPILE, LACKS_ENTRY = 10, 11


def main(path: str, entry: str) -> int:
    print("Python", platform.python_version(), flush=True)
    try:
        with tokenize.open(path) as file:
            source = file.read()
        compile(source, path, "exec")
    except (SyntaxError, ValueError) as error:
        print(*traceback.format_exception_only(type(error), error), sep="", end="")
        return DOES_NOT_COMPILE
    names = symtable.symtable(source, path, "exec").get_identifiers()
    may_have_more = re.search(r"import\s*\*|globals\(\)", source)
    return LACKS_ENTRY if entry.isidentifier() and entry not in names and not may_have_more else 0


sys.exit(main(*sys.argv[1:]))
