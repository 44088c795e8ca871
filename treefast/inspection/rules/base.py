"""`Rule` and `RuleList`, which are independent of the model that they were extracted from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, overload

import narwhals
import numpy as np

from treefast.data import EncodedFeatures, Schema, count_rows
from treefast.data.scalars import infer_value_kind, to_category
from treefast.inspection.rules.clauses import Clause
from treefast.tree.conditions import format_number

REPR_EDGE_ITEMS = 10


@dataclass(frozen=True, slots=True, repr=False)
class Rule:
    """An if-then rule: a row that satisfies every clause gets `prediction`.

    Attributes
    ----------
    clauses : tuple of Clause
        One for each feature in the rule's conditions.
    prediction : a class or a number; a tuple of them for several outputs
    support : float
        The fraction of the training weight that the rule covers.
    confidence : float, tuple of float, or None
        The fraction of that weight that has the predicted class. None for regression.
    n_rows : int
        The number of training rows that the rule covers.
    schema : Schema
        Encodes raw input rows.

    Examples
    --------
    >>> from treefast import DecisionTreeClassifier, extract_rules
    >>> model = DecisionTreeClassifier().fit([[1], [2], [3]], ["low", "high", "high"])
    >>> rule = extract_rules(model)[0]
    >>> rule
    if feature_0 <= 1.5 then low  [support 33.3%, confidence 100.0%]
    >>> rule.covers([[0], [9]])
    array([1., 0.])
    """

    clauses: tuple[Clause, ...]
    prediction: Any
    support: float
    confidence: float | tuple[float, ...] | None
    n_rows: int
    schema: Schema

    def covers(self, X: Any) -> np.ndarray:
        """Return the covered fraction of each row: 0 or 1, except with fractional routing."""
        return self.covers_cells(self.schema.encode(X, "the rule"))

    def covers_cells(self, cells: EncodedFeatures) -> np.ndarray:
        """Like `covers`, for rows that `schema` has already encoded."""
        coverage = np.ones(count_rows(cells))
        for clause in self.clauses:
            coverage *= clause.compute_coverage(cells)
        return coverage

    def describe_conditions(self, show_missing: bool = True) -> str:
        """Return the text between "if" and "then"."""
        return " and ".join(clause.to_text(show_missing) for clause in self.clauses) or "true"

    def describe_exceptions(self) -> list[str]:
        """Return a line for each set of values that needs surrogate or fractional routing."""
        return [line for clause in self.clauses for line in clause.describe_exceptions()]

    def to_text(self, show_missing: bool = True) -> str:
        """Return the rule as text. `show_missing=False` omits the handling of missing values."""
        metrics = f"support {_format_percentage(self.support)}"
        if self.confidence is not None:
            confidences = map(_format_percentage, np.atleast_1d(self.confidence))
            metrics += f", confidence {' and '.join(confidences)}"
        outcome = format_prediction(self.prediction)
        line = f"if {self.describe_conditions(show_missing)} then {outcome}  [{metrics}]"
        return "\n    ".join([line, *(self.describe_exceptions() if show_missing else [])])

    def __repr__(self) -> str:
        return self.to_text()


def format_prediction(prediction: Any) -> str:
    if isinstance(prediction, tuple):
        return ", ".join(map(format_prediction, prediction))
    return format_number(prediction, 4) if isinstance(prediction, float) else str(prediction)


def _to_arrow_value(value: Any) -> Any:
    """Convert a label that has no Arrow type, such as an interval or an enum member, to text."""
    is_object = not isinstance(value, bytes) and infer_value_kind(value) == "category"
    return to_category(value) if is_object else value


def _format_percentage(fraction: float) -> str:
    return f"{100 * fraction:.1g}%" if 0 < fraction < 0.0005 else f"{fraction:.1%}"


class RuleList(Sequence[Rule]):
    """Numbered rules. `print` shows them all, and `repr` only the ends of a long list.

    A slice prints its rules with their original indices.

    Parameters
    ----------
    rules : iterable of Rule
    note : str
        Printed under the rules, to explain the handling of missing values.

    Examples
    --------
    >>> from treefast import DecisionTreeRegressor, extract_rules
    >>> rules = extract_rules(DecisionTreeRegressor().fit([[1], [2], [3]], [5, 7, 7]))
    >>> print(RuleList(rule for rule in rules if rule.support < 0.5))
    0: if feature_0 <= 1.5 then 5  [support 33.3%]
    """

    def __init__(self, rules: Iterable[Rule], note: str = "") -> None:
        self._rules = tuple(rules)
        self._indices = range(len(self._rules))
        self.note = note

    def __len__(self) -> int:
        return len(self._rules)

    @overload
    def __getitem__(self, index: int) -> Rule: ...
    @overload
    def __getitem__(self, index: slice) -> RuleList: ...
    def __getitem__(self, index: int | slice) -> Rule | RuleList:
        if isinstance(index, slice):
            sliced = RuleList(self._rules[index], self.note)
            sliced._indices = self._indices[index]
            return sliced
        return self._rules[index]

    def _format_rules(self, indices: Iterable[int], show_missing: bool = True) -> list[str]:
        return [f"{self._indices[index]}: {self[index].to_text(show_missing)}" for index in indices]

    def _join_lines(self, lines: list[str]) -> str:
        return "\n".join([*lines, self.note] if self.note else lines)

    def to_text(self, show_missing: bool = True) -> str:
        """Return all rules as text. `show_missing=False` omits the handling of missing values."""
        lines = self._format_rules(range(len(self)), show_missing)
        return self._join_lines(lines) if show_missing else "\n".join(lines)

    def __str__(self) -> str:
        return self.to_text()

    def __repr__(self) -> str:
        indices, end = range(len(self)), REPR_EDGE_ITEMS
        if len(self) <= 3 * end:
            return self.to_text()
        ellipsis = f"... {len(self) - 2 * end:,} more rules, which print() shows"
        return self._join_lines(
            [*self._format_rules(indices[:end]), ellipsis, *self._format_rules(indices[-end:])]
        )

    def to_frame(self, backend: Any = "pandas") -> Any:
        """Return a frame of "pandas", "polars" or "pyarrow" with a row for each rule.

        Its columns are `conditions`, `prediction`, `support`, `confidence` (for classes), `n_rows`
        and, if any rule has them, `exceptions`. Several outputs give `prediction_0` and so on.
        Outside pandas, labels such as intervals become text.
        """
        columns: dict[str, Any] = {"conditions": [rule.describe_conditions() for rule in self]}
        for name in "prediction", "support", "confidence", "n_rows":
            values = [getattr(rule, name) for rule in self]
            if values and isinstance(values[0], tuple):
                for output, column in enumerate(zip(*values, strict=True)):
                    columns[f"{name}_{output}"] = list(column)
            elif not values or values[0] is not None:
                columns[name] = values
        if not narwhals.Implementation.from_backend(backend).is_pandas_like():
            columns = {name: list(map(_to_arrow_value, each)) for name, each in columns.items()}
        if any(exceptions := ["; ".join(rule.describe_exceptions()) for rule in self]):
            columns["exceptions"] = exceptions
        return narwhals.from_dict(columns, backend=backend).to_native()
