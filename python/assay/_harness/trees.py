"""Arguments and results, which may be nested in tuples, lists and dicts."""

from collections.abc import Callable
from typing import Any


def leaves(tree: Any) -> list[Any]:
    """A dict's are in the order of its keys, so that two equal dicts agree."""
    if isinstance(tree, dict):
        return [leaf for key in sorted(tree, key=str) for leaf in leaves(tree[key])]
    if isinstance(tree, tuple | list):
        return [leaf for branch in tree for leaf in leaves(branch)]
    return [tree]


def map_leaves(change: Callable[[Any], Any], tree: Any) -> Any:
    """Visits them in the order of `leaves`."""
    if isinstance(tree, dict):
        changed = {key: map_leaves(change, tree[key]) for key in sorted(tree, key=str)}
        return {key: changed[key] for key in tree}
    if not isinstance(tree, tuple | list):
        return change(tree)
    branches = [map_leaves(change, branch) for branch in tree]
    return type(tree)(*branches) if hasattr(tree, "_fields") else type(tree)(branches)
