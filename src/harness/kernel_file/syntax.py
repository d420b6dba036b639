"""Compiles a kernel file and looks at its entry, but runs none of it.

The arguments are its path, any entry, and the names that the entry may ask for. It prints Python's
version and then any message. The statuses are those of function_syntax.c. It refuses only what is
certain to be refused by python/assay/_harness/entry.py, which sees the file once it has run.
"""

import ast
import platform
import re
import symtable
import sys
import tokenize
import traceback
from collections import Counter

DOES_NOT_COMPILE, BAD_ENTRY = 10, 11


def plain_functions(tree: ast.Module) -> dict[str, ast.arguments]:
    """Those that are defined with no condition or decorator, and whose names stay theirs."""
    bound = Counter(each.name for each in ast.walk(tree) if isinstance(each, ast.FunctionDef))
    bound.update(
        each.id
        for statement in tree.body
        if not isinstance(statement, ast.FunctionDef)
        for each in ast.walk(statement)
        if isinstance(each, ast.Name) and not isinstance(each.ctx, ast.Load)
    )
    return {
        each.name: each.args
        for each in tree.body
        if isinstance(each, ast.FunctionDef) and not each.decorator_list and bound[each.name] == 1
    }


def may_make_function(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.FunctionDef):
        decorators = " ".join(map(ast.unparse, statement.decorator_list))
        return "triton.jit" not in decorators and statement.name[0] != "_"
    if isinstance(statement, ast.Assign):
        return not isinstance(statement.value, ast.Constant)
    return not isinstance(statement, (ast.Import, ast.ImportFrom, ast.Expr))


def required_names(parameters: ast.arguments) -> list[str]:
    positional = parameters.posonlyargs + parameters.args
    required = positional[: len(positional) - len(parameters.defaults)]
    required += [
        each for at, each in enumerate(parameters.kwonlyargs) if not parameters.kw_defaults[at]
    ]
    return [each.arg for each in required]


def find_mistake(source: str, path: str, entry: str, known: list[str]) -> str:
    tree = ast.parse(source)
    may_have_more = re.search(r"import\s*\*|globals\(\)", source)
    functions = plain_functions(tree)
    if entry:
        names = symtable.symtable(source, path, "exec").get_identifiers()
        if entry not in names and not may_have_more:
            return f"the source has no entry {entry}"
    else:
        public = [name for name in functions if name[0] != "_"]
        if len(public) > 1:
            return f"the source has the functions {', '.join(public)}; `entry` must name one"
        if not may_have_more and not any(map(may_make_function, tree.body)):
            return "the source has no function; `entry` must name one"
        entry = public[0] if public else ""
    for name in required_names(functions[entry]) if entry in functions else []:
        if name not in known:
            return f"the entry asks for '{name}', but there are only {', '.join(known)}"
    return ""


def main(path: str, entry: str, known: str) -> int:
    print("Python", platform.python_version(), flush=True)
    try:
        with tokenize.open(path) as file:
            source = file.read()
        compile(source, path, "exec")
    except (SyntaxError, ValueError) as error:
        print(*traceback.format_exception_only(type(error), error), sep="", end="")
        return DOES_NOT_COMPILE
    mistake = find_mistake(source, path, entry, known.split())
    print(mistake, end="")
    return BAD_ENTRY if mistake else 0


sys.exit(main(*sys.argv[1:]))
