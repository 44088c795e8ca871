"""Directed acyclic graphs, stored as a dict from each variable to its parents."""

from collections.abc import Hashable, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

from treefast._param_validation import instance_of

type Parents = dict[Any, tuple[Any, ...]]
GRAPH = instance_of("a dict of parents or a list of edges", Mapping, list, tuple)


def read_graph(structure: Any) -> Parents:
    """Return the parents of every variable that a dict of parents or a list of edges names."""
    if isinstance(structure, Mapping):
        families = [(child, _list_parents(declared)) for child, declared in structure.items()]
    else:
        for edge in structure:
            if not isinstance(edge, tuple | list) or len(edge) != 2:
                raise ValueError(f"An edge must be a (parent, child) pair. Got {edge!r}.")
        families = [(child, [parent]) for parent, child in structure]
    parents: Parents = {}
    for child, declared in families:
        parents[child] = tuple(dict.fromkeys([*parents.get(child, ()), *declared]))
        for parent in declared:
            parents.setdefault(parent, ())
    check_acyclic(parents)
    return parents


def _list_parents(declared: Any) -> list[Hashable]:
    if isinstance(declared, str) or not isinstance(declared, Iterable):
        return [] if declared is None else [declared]
    return list(declared)


def check_acyclic(parents: Parents) -> None:
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        path = " -> ".join(map(repr, error.args[1]))
        raise ValueError(f"The structure has a cycle: {path}.") from None


def check_names_known(names: Iterable[Hashable], known: Mapping[Any, Any], message: str) -> None:
    """Raise a ValueError for a name that is not in `known`. `message` has a {} for the name."""
    for name in names:
        if name not in known:
            raise ValueError(message.format(repr(name)))


def list_ancestors(parents: Parents, variables: Iterable[Hashable]) -> list[Hashable]:
    """Return `variables` and all their ancestors."""
    ancestors = list(dict.fromkeys(variables))
    seen = set(ancestors)
    for variable in ancestors:  # The list grows as it is read.
        ancestors += [parent for parent in parents[variable] if parent not in seen]
        seen.update(parents[variable])
    return ancestors
