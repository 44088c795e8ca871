"""Thread-count invariance of forests, and the progress bar."""

import pytest
from numpy.testing import assert_array_equal

from tests.support.datasets import make_problem
from tests.support.estimators import (
    FORESTS,
    assert_identical,
    get_estimator_name,
    make_noisy_dataset,
    predict_outputs,
)
from tests.support.out_of_bag_oracle import ignore_missing_oob_scores

pytestmark = ignore_missing_oob_scores

COLUMNS = ["real", ("number", 7), ("category", 40), ("number", 2000), ("ordered", 5)] * 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("forest", "options"),
    [*((each, {}) for each in FORESTS), (FORESTS[0], {"oblique": True})],
    ids=[*map(get_estimator_name, FORESTS), "oblique"],
)
def test_n_jobs_never_changes_a_forest(forest, options):
    problem = make_problem(
        "gini", 0, 3000, COLUMNS, missing_fraction=0.05, weights="fractional", n_classes=3
    )
    options = options | {"n_estimators": 7, "bootstrap": True, "oob_score": True}
    expected, X = problem.fit(forest, n_jobs=1, **options), problem.to_frame()
    for n_jobs in (None, 3):
        model = problem.fit(forest, n_jobs=n_jobs, **options)
        assert_array_equal(predict_outputs(model, X), predict_outputs(expected, X))
        assert_array_equal(model.oob_errors_, expected.oob_errors_)
        assert_identical(model, expected)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_progress_bar_counts_the_new_trees(forest, n_jobs, capsys):
    X, y = make_noisy_dataset(4000, 8)
    model = forest(n_jobs=n_jobs, max_depth=3, warm_start=True).fit(X, y)
    assert capsys.readouterr() == ("", "")
    model.set_params(n_estimators=13, verbose=1).fit(X, y)
    out, bar = capsys.readouterr()
    assert not out
    assert get_estimator_name(forest) in bar
    assert "9/9" in bar
