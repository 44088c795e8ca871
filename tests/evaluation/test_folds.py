import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse, stats
from sklearn.datasets import load_wine
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.evaluation.null_trials import compute_false_positive_rate, simulate_null_comparisons
from tests.evaluation.stub_classifiers import (
    ColumnClassifier,
    make_column_classifiers,
    make_paired_rows,
)
from treefast import DecisionTreeClassifier
from treefast.evaluation import compare, error_interval

TREES = {"stump": DecisionTreeClassifier(max_depth=1), "tree": DecisionTreeClassifier()}


def test_the_tests_follow_from_scikit_learns_fold_scores():
    X, y = load_wine(return_X_y=True)
    models = [TREES["stump"], make_pipeline(StandardScaler(), GaussianNB())]
    cv = KFold(5, shuffle=True, random_state=0)
    errors = [1 - cross_val_score(model, X, y, cv=cv) for model in models]
    expected = stats.ttest_rel(*errors)
    plain = compare(models, X, y, cv=cv, test="paired_t")
    assert plain.fold_errors["GaussianNB"] == pytest.approx(errors[1])
    assert plain.pairs[0][3:6] == pytest.approx((*expected.confidence_interval(), expected.pvalue))
    statistic = expected.statistic / np.sqrt(1 + 5 / 4)
    corrected = compare(models, X, y, cv=cv).pairs[0]
    assert corrected.p_value == pytest.approx(2 * stats.t.sf(statistic, 4))
    assert not hasattr(models[0], "classes_")


@pytest.mark.slow
def test_only_the_corrected_test_controls_the_false_positive_rate():
    results = list(simulate_null_comparisons(100))
    plain = np.mean([stats.ttest_rel(*each.fold_errors.values()).pvalue < 0.05 for each in results])
    assert (
        compute_false_positive_rate(results) <= 0.07 < plain
    )  # 5%, and one standard error of 100 trials


def test_stratified_folds_do_not_narrow_a_models_interval():
    result = compare([DummyClassifier(), TREES["tree"]], np.zeros((100, 1)), [0] * 70 + [1] * 30)
    assert tuple(result.intervals["DummyClassifier"]) == pytest.approx(
        tuple(error_interval(30, 100))
    )


def test_folds_that_agree_exactly_give_finite_answers():
    same = compare(make_column_classifiers(), *make_paired_rows(0, 0, 0, 100), cv=10)
    assert same.pairs[0].p_value == 1
    assert tuple(same.intervals["a"]) == pytest.approx((0, 0.037), abs=1e-3)
    halves = [(range(0, 20, 2), range(1, 20, 2)), (range(1, 20, 2), range(0, 20, 2))]
    assert (
        compare(make_column_classifiers(), *make_paired_rows(2, 0, 0, 18), cv=halves)
        .pairs[0]
        .p_value
        > 0.4
    )
    assert (
        0
        < compare(make_column_classifiers(), *make_paired_rows(100, 0, 0, 0), cv=5).pairs[0].p_value
        < 1e-3
    )


@pytest.mark.parametrize(
    ("table", "column"),
    [
        (lambda columns: pd.DataFrame(columns, index=range(31, 0, -1)), pd.Categorical),
        (pl.DataFrame, pl.Series),
        (pa.table, pa.array),
        (dict, list),
        (lambda columns: {name: pa.array(column) for name, column in columns.items()}, list),
        (lambda columns: list(zip(*columns.values(), strict=True)), tuple),
    ],
)
def test_raw_tables_with_a_rare_class(table, column):
    columns = {"color": ["red", "blue", None] * 10 + ["red"], "size": [1.5] * 31}
    y = column(["x", "y", "z"] * 10 + ["rare"])
    errors = compare(TREES, table(columns), y, cv=5).fold_errors["tree"]
    assert sorted(errors) == pytest.approx([0, 0, 0, 0, 1 / 7])


def test_a_dict_of_series_keeps_its_categories_in_each_fold():
    codes = pd.Series([1, 2, 3] * 8, dtype="category")
    models = {"stump": DecisionTreeClassifier(max_depth=1), "tree": TREES["tree"]}
    assert compare(models, {"code": codes}, codes == 2, cv=2).errors["stump"] == 0


def test_text_and_sparse_input_reach_scikit_learn():
    y, words = [True, False] * 6, make_pipeline(CountVectorizer(), MultinomialNB())
    for model, X in [
        (words, ["good day", "bad day"] * 6),
        (words, pd.Series(["good day", "bad day"] * 6)),
        (MultinomialNB(), sparse.coo_array([[1, 0], [0, 1]] * 6)),
        (MultinomialNB(), sparse.dok_array(np.array([[1, 0], [0, 1]] * 6))),
    ]:
        errors = compare([model, DummyClassifier()], X, y, cv=2).errors
        assert errors == {"MultinomialNB": 0, "DummyClassifier": 0.5}


def test_records_may_have_a_name_that_some_folds_lack():
    records = [{"size": size} for size in [1.0, 9.0] * 6]
    records[0]["rare"] = 1.0
    models = {
        "tree": TREES["tree"],
        "bayes": make_pipeline(DictVectorizer(sparse=False), GaussianNB()),
    }
    assert compare(models, records, [0, 1] * 6, cv=3).errors["tree"] == 0


def test_weights_reach_the_fit_and_the_score():
    models = {
        "plain": DummyClassifier(),
        "pipeline": make_pipeline(StandardScaler(), DummyClassifier()),
        "search": GridSearchCV(make_pipeline(DummyClassifier()), {}, cv=2),
    }
    y, weights = [0, 0, 1, 2] * 4, [1, 1, 8, 0] * 4
    errors = compare(models, np.zeros((16, 1)), y, sample_weight=weights, cv=2).errors
    assert errors == pytest.approx(dict.fromkeys(models, 0.2))


@pytest.mark.parametrize("cv", [4, GroupKFold(4)])
def test_groups_are_not_split_across_folds(cv):
    groups = np.arange(80) // 4
    X, y = groups[:, None], groups % 2
    assert compare(TREES, X, y, cv=4).errors["tree"] < 0.1
    assert compare(TREES, X, y, cv=cv, groups=groups).errors["tree"] > 0.5


def test_a_search_over_groups_gets_them():
    search, groups = GridSearchCV(DummyClassifier(), {}, cv=GroupKFold(2)), np.arange(16) // 2
    result = compare([search, TREES["tree"]], np.zeros((16, 1)), [0, 1] * 8, groups=groups, cv=2)
    assert result.errors["GridSearchCV"] == 0.5


def test_the_seed_fixes_the_folds():
    X, y = load_wine(return_X_y=True)
    first, again, other = (
        compare(TREES, X, y, cv=3, n_repeats=2, random_state=seed).fold_errors["tree"].tolist()
        for seed in (1, 1, 2)
    )
    assert first == again != other
    assert first[:3] != first[3:]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "at least 10 rows"),
        ({"cv": 1}, "'cv'"),
        ({"cv": 3, "groups": [0, 1] * 4}, "at least 3 groups"),
        ({"cv": [([0], [2])] * 2, "groups": [0, 1] * 4}, "same group"),
        ({"cv": KFold(2), "n_repeats": 2}, "n_repeats"),
        ({"cv": [([0], [1])]}, "at least 2 folds"),
        ({"cv": [([0], [9])] * 2}, "indexes"),
        ({"cv": KFold(2), "sample_weight": [0] * 4 + [1] * 4}, "any weight"),
        ({"cv": 2, "sample_weight": [1] * 8}, "'ColumnClassifier 1' takes no sample_weight"),
        ({"test": "z"}, "'test'"),
    ],
)
def test_invalid_input_is_named_in_the_error(options, message):
    with pytest.raises(ValueError, match=message):
        compare([ColumnClassifier(), ColumnClassifier()], *make_paired_rows(2, 2, 2, 2), **options)


def test_a_failed_fit_names_its_model():
    with pytest.raises(ValueError, match="came from 'GaussianNB'"):
        compare([GaussianNB(), TREES["tree"]], [["a"], ["b"]] * 2, [0, 1] * 2, cv=2)
