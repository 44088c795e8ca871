"""Base class of the rule lists that can predict and explain new rows."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from treefast.inspection.rules.base import RuleList, format_prediction

UNSEEN_NOTE = "An unseen category counts as missing."
MISSING_NOTE = f'A missing value satisfies only a condition that says "missing". {UNSEEN_NOTE}'


class ModelRules(RuleList):
    """Rules that together cover every row, and predict as their model does."""

    _model: Any

    def shares(self, X: Any) -> csr_array:
        raise NotImplementedError

    def predict(self, X: Any) -> np.ndarray:
        """Return the prediction of each row's rule, or the weighted average over its rules."""
        return self._model.predict(X)

    def explain(self, row: Any) -> str:
        """Return the rule that matches a row or, with fractional routing, each rule's fraction.

        Parameters
        ----------
        row : a table of one row, a pandas series, a dict by column name, or a list of values
        """
        X = _to_single_row_table(row)
        coverage = self.shares(X)
        if coverage.shape[0] != 1:
            raise ValueError(f"explain takes one row, but got {coverage.shape[0]:,}.")
        order = np.argsort(-coverage.data, kind="stable")
        lines = self._format_rules(coverage.indices[order])
        if len(lines) == 1:
            return lines[0]
        parts = zip(coverage.data[order], lines, strict=True)
        lines = [f"{fraction:.1%} of the row takes rule {line}" for fraction, line in parts]
        prediction = format_prediction(to_row_values(self.predict(X))[0])
        return "\n".join([*lines, f"Together they predict {prediction}."])


def _to_single_row_table(row: Any) -> Any:
    if len(getattr(row, "shape", ())) == 2:
        return row
    if hasattr(row, "keys"):
        return dict(row)
    first: Any = row[0] if isinstance(row, list | tuple) and row else None
    return row if np.ndim(first) or hasattr(first, "keys") else [list(row)]


def to_row_values(outputs: np.ndarray) -> list[Any]:
    """Return a Python value for each row, or a tuple if there are several outputs."""
    table = outputs.reshape(len(outputs), -1)
    rows = table if table.dtype.kind in "Mm" else table.tolist()
    return [row[0] if len(row) == 1 else tuple(row) for row in rows]
