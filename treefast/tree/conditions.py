"""Describes each branch of a split in the input's units and categories, for every exporter."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from treefast._tree import Tree
from treefast.data import Feature
from treefast.data.datetimes import NANOSECONDS_PER_SECOND
from treefast.data.numeric_columns import EXACT_INTEGER_LIMIT
from treefast.data.scalars import Category

# The pseudo-feature of an oblique split. `format_split_feature` formats it.
COMBINATION = Feature("combination")
TEXT_DECIMALS = 2  # The default of scikit-learn's export_text.


@dataclass(frozen=True, slots=True)
class Condition:
    """The values of one feature that take a branch.

    A non-missing value satisfies it if it is one of the categories in `levels` (with `excludes`,
    any other category of the feature) or, if `levels` is None, if `above < value <= at_most`.
    A missing value, or a category that the split does not list, satisfies it if `takes_missing`.
    """

    feature: Feature
    takes_missing: bool = False
    levels: tuple[Category, ...] | None = None
    excludes: bool = False
    above: float | None = None
    at_most: float | None = None


def get_branch_conditions(tree: Tree, node: int, features: Sequence[Feature]) -> list[Condition]:
    """Return one condition for each child of an inner node."""
    record = tree.nodes[node]
    feature = COMBINATION if record["n_terms"] else features[record["feature"]]
    conditions = _split_feature(
        feature,
        record["threshold"],
        tree.branches_of(node),
        record["n_children"],
    )
    if record["has_rest"]:
        others = tuple(category for other in conditions[:-1] for category in other.levels or ())
        conditions[-1] = replace(conditions[-1], levels=others, excludes=True)
    missing = record["missing_child"]
    conditions[missing] = replace(conditions[missing], takes_missing=True)
    return conditions


def get_surrogate_conditions(
    tree: Tree, surrogate: np.void, features: Sequence[Feature]
) -> list[Condition]:
    """Return the conditions under which one of `tree.surrogates` sends a row to each child."""
    branches = tree.branches[surrogate["first_branch"] :][: surrogate["n_branches"]]
    conditions = _split_feature(features[surrogate["feature"]], surrogate["threshold"], branches, 2)
    return conditions[::-1] if surrogate["is_reversed"] else conditions


def _split_feature(
    feature: Feature, threshold: float, branches: np.ndarray, n_children: int
) -> list[Condition]:
    categories: Sequence[Category] = (False, True) if feature.kind == "boolean" else feature.levels
    groups: list[list[Category]] = [[] for _ in range(n_children)]
    if len(branches):
        for code, child in branches.tolist():
            groups[child].append(categories[code])
    elif 0 <= threshold < len(categories) - 1:
        n_left = math.floor(threshold) + 1
        groups = [list(categories[:n_left]), list(categories[n_left:])]
    else:
        threshold = float(threshold)
        return [Condition(feature, at_most=threshold), Condition(feature, above=threshold)]
    return [Condition(feature, levels=tuple(group)) for group in groups]


def format_split_feature(
    tree: Tree, node: int, names: Sequence[str], features: Sequence[Feature], *, is_exact: bool
) -> str:
    """Return the name of a node's split feature, or the formula of its oblique split."""
    terms = []
    for weight, center, column in tree.terms_of(node).tolist():
        weight_text = f"{weight:+}" if is_exact else f"{weight:+.3g}"
        center_text = format_threshold(features[column], center, None if is_exact else 3)
        terms.append(f"{weight_text} * ({names[column]} - {center_text})")
    return " ".join(terms) if terms else names[tree.feature[node]]


def format_number(number: float, decimals: int) -> str:
    """Round to `decimals` decimals, or significant digits if below 1. Omit trailing zeros.

    >>> format_number(2.4499999, 3), format_number(1700000000.5, 3), format_number(4.5e-12, 3)
    ('2.45', '1700000000.5', '4.5e-12')
    """
    integer_digits = len(f"{abs(number):.0f}") if abs(number) >= 1 else 0
    rounded = float(f"{number:.{integer_digits + decimals}g}")
    return repr(rounded + 0.0).removesuffix(".0")


def format_rounded(number: float, decimals: int) -> str:
    """Round to `decimals` decimals, unless that gives zero.

    >>> format_rounded(0.04567, 3), format_rounded(0.0004567, 3)
    ('0.046', '0.000457')
    """
    return format_number(round(float(number), decimals) or number, decimals)


def format_threshold(
    feature: Feature, threshold: float, decimals: int | None, *, is_brief: bool = True
) -> str:
    """Format a threshold in the feature's units, rounded to `decimals` or, if that is None, exact.

    A model does not store the training values next to a threshold, so no rounding is known to keep
    them on their side. Unless `is_brief`, a number has trailing zeros and no exponent.

    >>> format_threshold(Feature("x"), 40.7125, None), format_threshold(Feature("x"), 40.7125, 2)
    ('40.7125', '40.71')
    """
    is_time = feature.kind in ("datetime", "duration")
    if decimals is not None:
        if is_brief and not (is_time or feature.origin):
            return format_rounded(threshold, decimals)
        return feature.format_threshold(threshold, decimals)
    if is_time and math.isfinite(threshold):
        seconds, nanoseconds = divmod(_convert_to_nanoseconds(threshold), NANOSECONDS_PER_SECOND)
        shifted = replace(feature, origin=feature.origin + seconds)
        return shifted.format_threshold(nanoseconds / NANOSECONDS_PER_SECOND, 9)
    text = np.format_float_positional(threshold, min_digits=0 if is_brief else TEXT_DECIMALS)
    if feature.origin:
        return feature.format_threshold(threshold, len(text.partition(".")[2]))
    return repr(float(threshold) + 0.0).removesuffix(".0") if is_brief else text


def _convert_to_nanoseconds(threshold: float) -> int:
    """Return the last time that `encode_numeric_column` maps to at most `threshold` seconds.

    Far from the origin many nanoseconds map to `threshold` itself. If one of those is an integer
    number of seconds, milliseconds or microseconds, it is returned instead.
    """

    def encode_time(nanoseconds: int) -> float:
        seconds, remainder = divmod(nanoseconds, NANOSECONDS_PER_SECOND)
        return seconds + remainder / NANOSECONDS_PER_SECOND

    if abs(threshold) >= EXACT_INTEGER_LIMIT:  # Beyond it, integer seconds are rounded too.
        return int(threshold) * NANOSECONDS_PER_SECOND
    upper_bound = Fraction(threshold) + Fraction(math.ulp(threshold)) / 2
    last = math.ceil(upper_bound * NANOSECONDS_PER_SECOND)
    while encode_time(last) > threshold:
        last -= 1
    candidates = (last - last % unit for unit in (10**9, 10**6, 10**3))
    return next((each for each in candidates if encode_time(each) == threshold), last)


def format_condition(
    condition: Condition,
    name: str,
    decimals: int | None,
    *,
    show_missing: bool,
    is_brief: bool = False,
) -> str:
    """Format a condition. Unless `is_brief`, the two sides of a threshold are aligned."""
    if condition.above == math.inf or (condition.levels == () and not condition.excludes):
        return f"{name} is missing"
    if condition.at_most == math.inf or condition.levels == ():
        return f"{name} is not missing"
    above, at_most = (
        None
        if threshold is None
        else format_threshold(condition.feature, threshold, decimals, is_brief=is_brief)
        for threshold in (condition.above, condition.at_most)
    )
    if condition.levels is not None:
        categories = ", ".join(map(str, condition.levels))
        if len(condition.levels) == 1:
            text = f"{name} {'!=' if condition.excludes else '='} {categories}"
        else:
            text = f"{name} {'not in' if condition.excludes else 'in'} {{{categories}}}"
    elif at_most is None:
        text = f"{name} > {above}" if is_brief else f"{name} >  {above}"
    else:
        text = f"{name} <= {at_most}" if above is None else f"{above} < {name} <= {at_most}"
    return f"{text} or missing" if show_missing and condition.takes_missing else text
