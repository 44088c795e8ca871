"""The table of subtrees that cost-complexity pruning chose from."""

import numpy as np

ROWS_AT_EACH_END = 10
ROWS_AROUND_CHOICE = 5


class PruningTable(dict[str, np.ndarray]):
    """One row for each subtree, from the largest to the root, as a dict of columns.

    A column is also an attribute, and ``pandas.DataFrame(table)`` gives a frame. Errors are means
    per unit of weight.

    Attributes
    ----------
    alpha, cp : the minimum value of each that gives this subtree.
    n_leaves, train_error
    cv_error or validation_error, standard_error : if held-out rows made the choice.
    chosen : True in the row of the model's tree.

    Examples
    --------
    >>> from treefast import DecisionTreeClassifier
    >>> from treefast.pruning import CostComplexity
    >>> model = DecisionTreeClassifier(pruning=CostComplexity(alpha=0.15))
    >>> table = model.fit([[row] for row in range(10)], list("aaaaabbbba")).pruning_table_
    >>> table.n_leaves.tolist(), table.chosen.tolist()
    ([3, 2, 1], [False, True, False])
    """

    def __getattr__(self, name: str) -> np.ndarray:
        if name not in self:
            raise AttributeError(f"The table has no column {name!r}, only {list(self)}.")
        return self[name]

    def __repr__(self) -> str:
        rows = np.arange(len(self.chosen))
        is_shown = np.minimum(rows, rows[::-1]) < ROWS_AT_EACH_END
        is_shown |= abs(rows - self.chosen.argmax()) <= ROWS_AROUND_CHOICE
        shown = rows[is_shown]
        columns = [
            [name, *map(_format_value, column[shown].tolist())] for name, column in self.items()
        ]
        widths = [max(map(len, column)) for column in columns]
        lines = [
            "  ".join(map(str.rjust, row_texts, widths, strict=True)).rstrip()
            for row_texts in zip(*columns, strict=True)
        ]
        for index in np.flatnonzero(np.diff(shown) > 1):
            lines[index + 1] += "\n" + "...".rjust(widths[0])
        return "\n".join(lines)


def _format_value(value: float) -> str:
    if isinstance(value, bool):
        return "*" * value
    return str(value) if isinstance(value, int) else f"{value:.4g}"
