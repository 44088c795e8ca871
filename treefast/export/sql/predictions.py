"""Builds the SQL that sums a model's trees, and names the result columns."""

from collections.abc import Sequence
from itertools import batched

from treefast._cost_matrix import select_class
from treefast._param_validation import ParameterError
from treefast.data import Feature
from treefast.ensemble.additive_model import AdditiveModel, TreeTerm
from treefast.export.input_encoding import ColumnEncoding, check_unicode, iter_axis_aligned_terms
from treefast.export.sql import links
from treefast.export.sql.dialects import Dialect
from treefast.export.sql.query import QueryBuilder, SumBuilder
from treefast.export.sql.splits import SplitWriter
from treefast.export.sql.trees import add_tree, write_cases
from treefast.tree.base import BaseTree


def write_query(
    model: AdditiveModel,
    method: str,
    table: Sequence[str],
    dialect: Dialect,
    keep: Sequence[str],
    offset_columns: Sequence[str],
) -> str:
    query = QueryBuilder(table, dialect)
    offsets = [_read_offset(query, name) for name in offset_columns]
    if model.link == "isolation":
        names = ["prediction" if method == "predict" else "score"]
        (path_length,) = _sum_trees(model, query, offsets)
        columns = [links.write_outlier_results(model, query, path_length)[method]]
    elif method == "predict":
        names, columns = model.get_output_names("prediction"), _write_predict(model, query, offsets)
    elif method == "predict_proba":
        names = _name_class_columns(model, "probability", dialect)
        columns = links.write_probabilities(model, query, _sum_trees(model, query, offsets))
    else:
        columns = links.write_decisions(model, query, _sum_trees(model, query, offsets))
        names = ["score"] if len(columns) == 1 else _name_class_columns(model, "score", dialect)
    if offsets:  # Comparisons and extrema would otherwise ignore a NULL.
        null_count = query.define_sum([f"CAST({each} IS NULL AS INTEGER)" for each in offsets])
        columns = [f"CASE WHEN {null_count} = 0 THEN {each} END" for each in columns]
    results = dict(zip(names, columns, strict=True))
    output_names = set(map(dialect.normalize_name, names))
    for name in keep:
        if dialect.normalize_name(name) in output_names:
            raise ParameterError(f"keep would give the query two columns named {name!r}.")
        results[name] = query.define_input("kept", query.qualify_column(name))
    return query.select(results)


def _name_class_columns(model: AdditiveModel, stem: str, dialect: Dialect) -> list[str]:
    """Return a name for each class. If two would collide, all include the class's index."""
    parts = [
        (prefix, index, check_unicode(str(label)).replace("\0", "_"))
        for prefix, classes in zip(model.get_output_names(stem), model.classes or (), strict=True)
        for index, label in enumerate(classes)
    ]
    names = [f"{prefix}_{label}" for prefix, _, label in parts]
    if len(set(map(dialect.normalize_name, names))) == len(names):
        return names
    return [f"{prefix}_{index}_{label}" for prefix, index, label in parts]


def _read_offset(query: QueryBuilder, name: str) -> str:
    column, encoding = query.qualify_column(name), ColumnEncoding(Feature(name), None)
    return query.define_input("offset", query.dialect.encode_column(column, encoding))


def _write_predict(model: AdditiveModel, query: QueryBuilder, offsets: list[str]) -> list[str]:
    if model.classes is None:
        return links.write_numbers(model, query, _sum_trees(model, query, offsets))
    labels = [list(map(query.dialect.format_label, classes)) for classes in model.classes]
    if not isinstance(model.model, BaseTree) or model.model.missing == "fractional":
        return links.write_labels(model, query, _sum_trees(model, query, offsets), labels)
    # Each leaf of a single tree has a fixed label, so no scores are needed.
    tree = next(iter_axis_aligned_terms(model)).tree
    codes = select_class(tree.value[tree.n_children == 0], model.costs)
    results = [[names[code] for code in each] for names, each in zip(labels, codes.T, strict=True)]
    return list(write_cases(tree, SplitWriter(query, model), results))


def _sum_trees(model: AdditiveModel, query: QueryBuilder, offsets: list[str]) -> list[str]:
    """Return a variable for each score."""
    splits, sums = SplitWriter(query, model), SumBuilder(query, model.baseline.tolist())
    sums.add(dict(enumerate(offsets)))
    for index, term in enumerate(iter_axis_aligned_terms(model)):
        if model.has_fractional_votes:
            weight = query.dialect.format_float(float(model.member_weights[index]))
            sums.add(dict(enumerate(_write_votes(model, term, weight, query, splits))))
        else:
            add_tree(term, splits, sums)
    totals = sums.define_totals()
    if model.divisor == 1:
        return totals
    divisor = query.dialect.format_float(float(model.divisor))
    return [query.define("mean", f"{total} / {divisor}") for total in totals]


def _write_votes(
    model: AdditiveModel, term: TreeTerm, weight: str, query: QueryBuilder, splits: SplitWriter
) -> list[str]:
    """Return for each score `weight` if the tree predicts its class, and otherwise 0."""
    sums, n_classes = SumBuilder(query, [0.0] * len(model.baseline)), model.score_shape[1]
    add_tree(term, splits, sums)
    codes, votes = list(map(str, range(n_classes))), []
    for probabilities in batched(sums.define_totals(), n_classes, strict=True):
        selection = links.write_class_selection(query, list(probabilities), model.vote_costs, codes)
        vote = query.define("vote", selection)
        votes += [f"CASE WHEN {vote} = {code} THEN {weight} ELSE 0 END" for code in codes]
    return votes
