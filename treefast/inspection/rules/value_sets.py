"""Set operations on conditions, each of which represents a set of feature values.

Unlike a branch's condition, a condition here is independent of its siblings: it contains exactly
the categories that it lists, and `takes_missing` applies only to missing values and unseen
categories.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from treefast.data import Feature
from treefast.data.scalars import Category
from treefast.tree.conditions import Condition


def get_categories(feature: Feature) -> tuple[Category, ...]:
    return (False, True) if feature.kind == "boolean" else feature.levels


def _subtract(categories: Sequence[Category], excluded: Sequence[Category]) -> tuple[Category, ...]:
    lookup = set(excluded)
    return tuple(category for category in categories if category not in lookup)


def _complement(feature: Feature, categories: Sequence[Category], takes_missing: bool) -> Condition:
    """Return the complement of `categories`, listing whichever side has fewer categories."""
    if len(get_categories(feature)) > 2 * len(categories):
        return Condition(feature, takes_missing, tuple(categories), excludes=True)
    return Condition(feature, takes_missing, _subtract(get_categories(feature), categories))


def exclude_missing(condition: Condition) -> Condition:
    """Return a branch's non-missing values, with any categories listed explicitly."""
    feature = condition.feature
    if condition.levels is not None and condition.excludes:
        return _complement(feature, condition.levels, False)
    condition = replace(condition, takes_missing=False)
    if condition.levels is not None or not (categories := get_categories(feature)):
        return condition
    codes = np.flatnonzero(_is_within(condition, np.arange(len(categories))))
    return Condition(feature, levels=tuple(categories[code] for code in codes))


def get_unrouted_values(branches: Sequence[Condition]) -> Condition:
    """Return the missing values, and the categories that none of `branches` lists."""
    feature = branches[0].feature
    if not get_categories(feature):
        return Condition(feature, takes_missing=True, above=math.inf)
    listed = list(chain.from_iterable(each.levels or () for each in branches if not each.excludes))
    for rest in branches:
        if rest.excludes:
            return Condition(feature, True, _subtract(rest.levels or (), listed))
    return _complement(feature, listed, True)


def add_unrouted_values(branches: Sequence[Condition], child: int) -> Condition:
    """Return one branch's values, plus all values that the other branches do not list."""
    if branches[child].levels is None:
        return replace(branches[child], takes_missing=True)
    return get_unrouted_values([*branches[:child], *branches[child + 1 :]])


def intersect(first: Condition, second: Condition) -> Condition:
    """Return the intersection of two conditions on one feature.

    >>> x = Feature("x")
    >>> both = intersect(Condition(x, True, above=1.0), Condition(x, False, at_most=3.0))
    >>> both.above, both.at_most, both.takes_missing
    (1.0, 3.0, False)
    """
    feature, takes_missing = first.feature, first.takes_missing and second.takes_missing
    if first.levels is None or second.levels is None:
        pair = first, second
        above = max((each.above for each in pair if each.above is not None), default=None)
        at_most = min(math.inf if each.at_most is None else each.at_most for each in pair)
        if above is not None and above >= at_most:
            return Condition(feature, takes_missing, above=math.inf)
        is_open = above is not None and at_most == math.inf
        return Condition(feature, takes_missing, above=above, at_most=None if is_open else at_most)
    if first.excludes and second.excludes:
        return _complement(
            feature, first.levels + _subtract(second.levels, first.levels), takes_missing
        )
    if first.excludes:
        return intersect(second, first)
    excluded = second.levels if second.excludes else _subtract(first.levels, second.levels)
    return Condition(feature, takes_missing, _subtract(first.levels, excluded))


def is_empty(condition: Condition) -> bool:
    has_no_category = condition.levels == () and not condition.excludes
    return not condition.takes_missing and (has_no_category or condition.above == math.inf)


def contains(condition: Condition, values: np.ndarray) -> np.ndarray:
    """Return whether each of a column's encoded float64 `values` is in the set."""
    is_missing = ~(values >= 0) if condition.feature.is_categorical else np.isnan(values)
    if condition.levels is None:
        return np.where(is_missing, condition.takes_missing, _is_within(condition, values))
    listed = set(condition.levels)
    is_member = [
        (category in listed) != condition.excludes for category in get_categories(condition.feature)
    ]
    codes = values > 0.5 if condition.feature.kind == "boolean" else values
    return np.take(
        [*is_member, condition.takes_missing], np.where(is_missing, -1, codes).astype(int)
    )


def _is_within(condition: Condition, values: np.ndarray) -> np.ndarray:
    is_within = values <= (math.inf if condition.at_most is None else condition.at_most)
    return is_within if condition.above is None else is_within & (values > condition.above)
