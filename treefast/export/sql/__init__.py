"""Exports a model as one SQL query."""

from collections.abc import Sequence
from typing import Any

from treefast._param_validation import (
    NONE,
    Constraint,
    ParameterError,
    instance_of,
    is_integer,
    one_of,
)
from treefast.ensemble.additive_model import AdditiveModel, as_additive_model
from treefast.ensemble.boosting.prediction import BoostedModel

METHODS = "predict", "predict_proba", "decision_function", "score_samples"
NAMES = Constraint(
    "a list or tuple of str",
    lambda names: isinstance(names, list | tuple) and all(isinstance(n, str) for n in names),
)
QUALIFIED_NAME = Constraint("a tuple of str", lambda names: NAMES.accepts(names) and len(names) > 0)
ZERO = Constraint("0", lambda value: is_integer(value) and value == 0)
OFFSET = NONE | instance_of("a str", str) | NAMES | ZERO


def to_sql(
    model: Any,
    table: str | Sequence[str] = "data",
    dialect: str = "duckdb",
    *,
    method: str = "predict",
    keep: Sequence[str] = (),
    offset: str | Sequence[str] | int | None = None,
) -> str:
    """Return a SELECT that gives the model's predictions, probabilities or scores for a table.

    Parameters
    ----------
    model : a fitted tree, forest, bagging of treefast's trees, booster or isolation forest
    table : str or tuple of str, default="data"
        One name, taken literally, or the parts of a qualified one: ``("sales", "orders")``.
        Its columns are named as at fit, or `feature_0`, `feature_1`... after a fit on an array.
    dialect : {"duckdb", "sqlite", "postgres"}, default="duckdb"
    method : {"predict", "predict_proba", "decision_function", "score_samples"}, default="predict"
        The model's method whose result the query gives.
    keep : list of str, optional
        Columns of the table, such as its key, to select after the results.
    offset : str, list of str, or 0, optional
        For a booster, the column that holds the offset, or one for each raw score. It is required
        after a fit with an offset; 0 adds nothing. A NULL offset gives NULL results.

    Returns
    -------
    str
        The query's columns are `prediction`, or `probability_<class>`, or `score_<class>`, which
        is one `score` for two classes or an isolation forest. With several outputs, the output's
        index follows the first word: `prediction_0`, `probability_0_<class>`.

    Raises
    ------
    UnsupportedModelError
        If its results could differ from the method's. It is a ValueError that gives the reason.

    Examples
    --------
    >>> import sqlite3
    >>> from treefast import DecisionTreeClassifier, to_sql
    >>> model = DecisionTreeClassifier().fit([[1], [2], [None]], ["low", "high", "high"])
    >>> database = sqlite3.connect(":memory:")
    >>> _ = database.execute("CREATE TABLE data AS SELECT 1 AS feature_0 UNION ALL SELECT NULL")
    >>> database.execute(to_sql(model, dialect="sqlite")).fetchall()
    [('low',), ('high',)]
    >>> database.execute(to_sql(model, dialect="sqlite", method="predict_proba")).fetchall()
    [(0.0, 1.0), (1.0, 0.0)]
    >>> database.close()
    """
    # Deferred, because importing sqlglot would slow down `import treefast`.
    from treefast.export.sql.dialects import DIALECTS
    from treefast.export.sql.predictions import write_query

    one_of(*DIALECTS).check(dialect, "dialect", "to_sql")
    (instance_of("a str", str) | QUALIFIED_NAME).check(table, "table", "to_sql")
    NAMES.check(keep, "keep", "to_sql")
    one_of(*METHODS).check(method, "method", "to_sql")
    additive_model = as_additive_model(
        model, "to_sql", allow_fractional_votes=True, allow_adaboost=True
    )
    if method not in (available := [name for name in METHODS if hasattr(model, name)]):
        raise ParameterError(
            f"method={method!r} is not a method of {type(model).__name__}. Use one of {available}."
        )
    table = [table] if isinstance(table, str) else table
    offset_columns = _list_offset_columns(additive_model, offset)
    return write_query(additive_model, method, table, DIALECTS[dialect], keep, offset_columns)


def _list_offset_columns(model: AdditiveModel, offset: Any) -> list[str]:
    """Return the name of each score's offset column, or an empty list for no offset."""
    OFFSET.check(offset, "offset", "to_sql")
    if offset is None and model.requires_offset:
        raise ParameterError(
            "The model was fitted with an offset. Pass its column's name as offset, or offset=0."
        )
    if offset is None or offset == 0:
        return []
    n_scores = len(model.baseline)
    if not isinstance(model.model, BoostedModel):
        raise ParameterError(f"offset={offset!r} requires a gradient booster.")
    if isinstance(offset, str):
        offset = [offset] * (1 if model.link == "softmax" else n_scores)
    if len(offset) != n_scores:
        raise ParameterError(f"offset must name {n_scores} column(s), got {offset!r}.")
    return list(offset)
