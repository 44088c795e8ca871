"""Every training value takes the branch that a view of the tree prints."""

import html
import re
from fractions import Fraction

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import treefast as tf
from treefast.baselines import RipperClassifier

RANDOM = np.random.default_rng(0)
STEPS = np.arange(12)
COLUMNS = {
    "prices": (2000 + STEPS) / 100,
    "latitudes": 40.71 + STEPS * 1e-6,
    "float32": ((2000 + STEPS) / 100).astype(np.float32),
    "random": np.sort(RANDOM.normal(size=12)),
    "adjacent": 1 - STEPS[::-1] * 2.0**-53,
    "tiny": STEPS * 1e-30,
    "huge": 2**60 + STEPS,
    "milliseconds": np.datetime64("1969-12-31T23:59:59.995") + STEPS.view("m8[ms]"),
    "nanoseconds": np.datetime64("2024-02-29", "ns") + STEPS.view("m8[ns]"),
    "years": np.sort(RANDOM.integers(10**18, size=12)).view("M8[ns]"),
    "durations": (STEPS - 6).view("m8[ms]"),
}
TREES = [
    tf.DecisionTreeClassifier(),
    tf.DecisionTreeClassifier(splitter="random", random_state=0),
    tf.C45Classifier(pruning=None),
]


def get_plot_text(model):
    figure, axes = plt.subplots()
    tf.plot_tree(model, ax=axes)
    plt.close(figure)
    return "\n".join(text.get_text().replace("\n", " ") for text in axes.texts)


VIEWS = {
    "text": lambda model: tf.export_text(model, max_depth=None),
    "rules": lambda model: str(tf.extract_rules(model)),
    "dot": lambda model: html.unescape(re.sub(r"\\n|<br/>", " ", tf.export_graphviz(model))),
    "html": lambda model: html.unescape(model._repr_html_()),
    "plot": get_plot_text,
}


def count_values_at_most(values, text):
    match values.dtype.kind:
        case "M":
            return (values <= np.datetime64(text)).sum()
        case "m":
            return (values <= pd.Timedelta(text).to_numpy()).sum()
        case "i":
            return sum(value <= Fraction(text) for value in values.tolist())
    return (values.astype(np.float64) <= float(text)).sum()


def find_thresholds(text):
    return re.findall(r"(?:<=|≤) (-?\d[-+\d.:eT]*)", text)


def fit_one_class_per_value(model, values):
    return model.fit(pd.DataFrame({"x": values.repeat(20)}), STEPS.repeat(20))


def assert_separates_all_values(text, values):
    assert {count_values_at_most(values, each) for each in find_thresholds(text)} == {*range(1, 12)}


@pytest.mark.parametrize("tree", TREES, ids=["cart", "random", "c45"])
@pytest.mark.parametrize("column", COLUMNS)
def test_printed_thresholds_separate_the_training_values(tree, column):
    model = fit_one_class_per_value(tree, COLUMNS[column])
    for view in "text", "rules", "dot", "html":
        assert_separates_all_values(VIEWS[view](model), COLUMNS[column])


@pytest.mark.parametrize("view", VIEWS)
def test_a_loaded_model_prints_the_same_thresholds(view, tmp_path):
    tf.save(fit_one_class_per_value(TREES[0], COLUMNS["latitudes"]), tmp_path / "model")
    assert_separates_all_values(VIEWS[view](tf.load(tmp_path / "model")), COLUMNS["latitudes"])


def test_ripper_thresholds_separate_the_training_values():
    values = np.array([40.712341, 40.712342])
    model = RipperClassifier(random_state=0).fit(values.repeat(20)[:, None], [0] * 20 + [1] * 20)
    text = re.search(r"(?:<=|>) (\S+)", str(tf.extract_rules(model)))[1]
    assert count_values_at_most(values, text) == 1


def test_an_oblique_split_prints_its_exact_formula():
    X = RANDOM.normal(size=(200, 2))
    forest = tf.RandomForestClassifier(1, oblique=True, max_features=None, random_state=0)
    member = forest.fit(X, X.sum(axis=1) > 0).estimators_[0]
    line = tf.export_text(member, feature_names=["a", "b"]).splitlines()[0]
    terms = re.findall(r"(\S+) \* \((\w) - (\S+)\)", line)
    printed = [(float(weight), float(center), "ab".index(name)) for weight, name, center in terms]
    assert printed
    assert printed == member.tree_.terms_of(0).tolist()
    assert float(line.split()[-1]) == member.tree_.threshold[0]


def test_rounding_on_request_keeps_thresholds_distinct():
    model = tf.DecisionTreeClassifier().fit([[40.7101], [40.7121], [40.7141]], [0, 1, 2])
    assert sorted(find_thresholds(tf.export_text(model, decimals=2))) == ["40.711", "40.713"]
