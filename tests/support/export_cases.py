"""Datasets and trees that every exporter must support."""

import shutil
import subprocess
from functools import cache
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from treefast import (
    AdaBoostClassifier,
    BaggingClassifier,
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingRegressor,
    ID3Classifier,
    RandomForestClassifier,
)

SPECIAL_STRINGS = [
    'say "hi"',
    "it's",
    r"\N \G \n \\ end" + "\\",
    r"$\frac{a$",
    "$x^2$",
    "<b>bold</b>",
    "<script>x()</script>",
    "&amp; &lt; & &#65;",
    "]",
    "{a|b} -> c;",
    "_hidden",
    "Ωμέγα Жук",
]
CHAIN_DEPTH = 10_000


def make_mixed_frame(seed, n_rows=150, missing_fraction=0.15, has_unseen_categories=False):
    """Return one column of each kind, and three classes."""
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=n_rows)

    def make_codes(count):
        return (
            (count * (0.5 + (signal + rng.normal(size=n_rows)) / 5)).astype(int).clip(0, count - 1)
        )

    towns = np.array(list("hcafbgde") + ["new"] * has_unseen_categories)
    sizes = pd.CategoricalDtype(["xs", "s", "m", "l", "xl", "unused"], ordered=True)
    X = pd.DataFrame(
        {
            "real": signal + rng.normal(size=n_rows),
            "count": make_codes(6).astype(float),
            "town": towns[make_codes(len(towns))],
            "size": pd.Categorical.from_codes(make_codes(5 + has_unseen_categories), dtype=sizes),
            "flag": pd.array(make_codes(2) > 0, "boolean"),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(make_codes(30), "D"),
        }
    )
    return X.mask(rng.random(X.shape) < missing_fraction), np.digitize(signal, [-0.5, 0.5])


def _make_member_fitter(ensemble):
    return lambda X, y: np.ravel(np.array(ensemble.fit(X, y).estimators_, object))[-1]


def _make_fitter(model, target=lambda y: y):
    return lambda X, y: type(model)(**model.get_params(deep=False)).fit(X, target(y))


def _make_two_outputs(y):
    return np.column_stack([y, np.arange(len(y)) % 2])


COSTS = [[0, 1, 1], [6, 0, 1], [1, 3, 0]]
SMALL_ENSEMBLE = {"n_estimators": 2, "random_state": 0}
TREE_FITTERS = {
    f"{name}-{missing}": _make_fitter(model(missing=missing, **options))
    for missing in ("learn", "surrogate", "fractional")
    for name, model, options in [
        ("cart", DecisionTreeClassifier, {}),
        ("regressor", DecisionTreeRegressor, {"max_depth": 5}),
        ("one_vs_rest", DecisionTreeClassifier, {"categorical_split": "one_vs_rest"}),
        ("costs", DecisionTreeClassifier, {"cost_matrix": COSTS, "max_depth": 3}),
        ("id3", ID3Classifier, {}),
        ("c45", C45Classifier, {}),
    ]
    if missing != "surrogate" or model not in (ID3Classifier, C45Classifier)
} | {
    "two_classes": _make_fitter(DecisionTreeClassifier(max_depth=4), _make_two_outputs),
    "two_numbers": _make_fitter(DecisionTreeRegressor(max_depth=4), _make_two_outputs),
    "one_leaf": _make_fitter(DecisionTreeClassifier(), np.zeros_like),
    "oblique": _make_member_fitter(RandomForestClassifier(oblique=True, **SMALL_ENSEMBLE)),
    "extra": _make_member_fitter(ExtraTreesClassifier(**SMALL_ENSEMBLE)),
    "bagged": _make_member_fitter(BaggingClassifier(max_features=0.6, **SMALL_ENSEMBLE)),
    "adaboost": _make_member_fitter(AdaBoostClassifier(**SMALL_ENSEMBLE)),
    "boosted": _make_member_fitter(GradientBoostingClassifier(**SMALL_ENSEMBLE)),
    "histogram": _make_member_fitter(HistGradientBoostingRegressor(max_iter=2, min_samples_leaf=5)),
}


def fit_special_string_tree(name):
    """Fit a tree with one branch and one class per special string, on a column called `name`."""
    return ID3Classifier().fit(pd.DataFrame({name: SPECIAL_STRINGS}), SPECIAL_STRINGS)


@cache
def fit_chain_tree():
    rows = np.arange(CHAIN_DEPTH + 1)
    model = DecisionTreeClassifier().fit(rows[:, None], rows % 2)
    assert model.get_depth() == CHAIN_DEPTH
    return model


needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz's dot")


def render_dot(source):
    """Render DOT source, and map each node and edge name to its lines of text."""
    result = subprocess.run(["dot", "-Tsvg"], input=source.encode(), capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")
    return {
        group.findtext("{*}title"): [text.text.strip() for text in group.findall("{*}text")]
        for group in ElementTree.fromstring(result.stdout).iterfind(".//{*}g")
    }
