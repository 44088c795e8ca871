"""Writes one tree as SQL: a CASE if each row reaches one leaf, or else a term for each leaf."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from treefast._tree import Tree
from treefast.ensemble.additive_model import TreeTerm
from treefast.export.sql.query import SumBuilder
from treefast.export.sql.splits import SplitWriter

# Each nested CASE uses up to 6 of the 100 entries of SQLite's parser stack.
MAX_NESTING = 8
MAX_FACTORS = 32


@dataclass(slots=True)
class CaseExpression:
    """`clauses` holds (predicate, result) pairs in reverse order."""

    otherwise: str
    clauses: list[tuple[str, str]] = field(default_factory=list)
    nesting: int = 0

    def __str__(self) -> str:
        if not self.clauses:
            return self.otherwise
        clauses = " ".join(
            [f"WHEN {predicate} THEN {result}" for predicate, result in self.clauses[::-1]]
        )
        return f"CASE {clauses} ELSE {self.otherwise} END"

    def prepend_clause(self, predicate: str, other: CaseExpression) -> None:
        """Send the rows that satisfy `predicate` to `other`, inlined if too deep to nest."""
        if other.nesting < MAX_NESTING:
            self.clauses.append((predicate, str(other)))
            self.nesting = max(self.nesting, other.nesting + 1)
        else:
            self.clauses.append((predicate, other.otherwise))
            self.clauses += [
                (f"{predicate} AND {inner}", result) for inner, result in other.clauses
            ]


def write_cases(tree: Tree, splits: SplitWriter, results: Sequence[Sequence[str]]) -> Iterator[str]:
    """For each list in `results`, with one item per leaf, yield a CASE that selects a row's item.

    A node's most deeply nested child continues the node's own CASE. A chain of any length is
    therefore flat, and nesting grows at most with the logarithm of the number of leaves.
    """
    leaves = np.flatnonzero(tree.n_children == 0).tolist()
    inner = np.flatnonzero(tree.n_children)[::-1].tolist()
    predicates, first_child = (
        [splits.write_predicates(tree, node) for node in inner],
        tree.first_child.tolist(),
    )
    for leaf_results in results:
        cases = dict(zip(leaves, map(CaseExpression, leaf_results), strict=True))
        for node, child_predicates in zip(inner, predicates, strict=True):
            children = [
                cases.pop(first_child[node] + child) for child in range(len(child_predicates))
            ]
            case = cases[node] = max(children, key=lambda each: (each.nesting, len(each.clauses)))
            constant = None if case.clauses else case.otherwise
            for predicate, child in zip(child_predicates, children, strict=True):
                if child is not case and child.otherwise != constant:
                    case.prepend_clause(predicate, child)
        yield str(cases[0])


def add_tree(term: TreeTerm, splits: SplitWriter, sums: SumBuilder) -> None:
    """Add a tree to its scores. It is evaluated once, and each score looks up its own value."""
    tree, values, first_score = term
    if tree.missing == "fractional":
        _add_fractional_tree(term, splits, sums)
        return
    dialect = sums.query.dialect
    table, indices = np.unique(values[tree.n_children == 0], axis=0, return_inverse=True)
    is_scalar = table.shape[1] == 1
    results = [
        dialect.format_float(row[0]) if is_scalar else str(index)
        for index, row in enumerate(table.tolist())
    ]
    (case,) = write_cases(tree, splits, [[results[index] for index in indices.tolist()]])
    if is_scalar:
        sums.add({first_score: case})
        return
    leaf = sums.define_shared(case)
    lookups = [dialect.format_lookup(leaf, column) for column in table.T]
    sums.add(dict(enumerate(lookups, first_score)))


def _add_fractional_tree(term: TreeTerm, splits: SplitWriter, sums: SumBuilder) -> None:
    """Products and terms are in the engine's order, so that tied classes round identically."""
    (tree, values, first_score), query = term, sums.query
    stack: list[tuple[int, list[str]]] = [(0, [])]
    while stack:
        node, factors = stack.pop()
        if tree.n_children[node] == 0:
            nonzero = {
                score: query.dialect.format_float(value)
                for score, value in enumerate(values[node].tolist(), first_score)
                if value
            }
            if factors and len(nonzero) > 1:
                factors = [sums.define_shared(" * ".join(factors))]
            sums.add({score: " * ".join([*factors, value]) for score, value in nonzero.items()})
            continue
        if len(factors) == MAX_FACTORS:
            factors = [query.define("part", " * ".join(factors))]
        for child, fraction in enumerate(
            splits.write_fractions(tree, node), tree.first_child[node]
        ):
            stack.append((child, [*factors, fraction]))
