"""Forests whose list of trees the user trims, joins or continues."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.support.estimators import make_noisy_dataset
from treefast import RandomForestClassifier, RandomForestRegressor


def test_a_trimmed_forest_keeps_each_trees_bag_and_can_be_continued():
    X, y = make_noisy_dataset()
    forest = RandomForestRegressor(20, oob_score=True, warm_start=True, random_state=0).fit(X, y)
    samples, score = forest.estimators_samples_, forest.oob_score_
    forest.estimators_ = forest.estimators_[:5]
    assert_array_equal(forest.estimators_samples_, samples[:5])
    assert forest.fit(X, y).oob_score_ == score


def test_a_forest_without_trees_raises():
    forest = RandomForestRegressor(2).fit(*make_noisy_dataset())
    forest.estimators_ = []
    with pytest.raises(ValueError, match="no trees"):
        forest.predict(make_noisy_dataset()[0])


def test_forests_on_the_same_columns_can_be_joined():
    X, y = make_noisy_dataset()
    first, second = (RandomForestClassifier(3, random_state=seed).fit(X, y) for seed in (0, 1))
    expected = (first.predict_proba(X) + second.predict_proba(X)) / 2
    first.estimators_ += second.estimators_
    assert_allclose(first.predict_proba(X), expected)


def test_forests_with_different_categories_cannot_be_joined():
    first, second = (
        RandomForestClassifier(2).fit(pd.DataFrame({"c": list(levels)}), [0, 1] * 2)
        for levels in ("bcbc", "abcb")
    )
    first.estimators_ += second.estimators_
    with pytest.raises(ValueError, match="features, categories or classes differ"):
        first.predict(pd.DataFrame({"c": ["b"]}))


def test_warm_start_rejects_undeclared_new_categories():
    first_X, second_X, y = (
        pd.DataFrame({"c": list("ab") * 20}),
        pd.DataFrame({"c": list("xy") * 20}),
        [0, 1] * 20,
    )
    forest = RandomForestClassifier(1, warm_start=True).fit(first_X, y).set_params(n_estimators=9)
    with pytest.raises(ValueError, match=r"'c'.*first fit"):
        forest.fit(second_X, y)
    declared = first_X.astype(pd.CategoricalDtype(list("abxy")))
    forest = RandomForestClassifier(1, warm_start=True, random_state=0).fit(declared, y)
    assert forest.set_params(n_estimators=9).fit(second_X, y).score(second_X, y) == 1
