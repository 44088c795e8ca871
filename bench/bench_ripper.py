"""RIPPER against the wittgenstein package, whose one fit takes a minute or more."""

import pytest

from bench import datasets
from bench.targets import Target, make_score_difference, make_speedup_metric
from treefast import extract_rules
from treefast.baselines import RipperClassifier

FIT = "RIPPER: fit on one thread"

TARGETS = [
    Target(
        "RIPPER, adult: speedup over wittgenstein",
        [FIT],
        make_speedup_metric("wittgenstein"),
        min,
        minimum=10,
    ),
    Target(
        "RIPPER, adult: held-out score minus wittgenstein's",
        [FIT],
        make_score_difference("wittgenstein"),
        min,
        minimum=-0.002,
    ),
]


@pytest.mark.parametrize("name", ["adult", "bank_marketing", "letter"])
def test_fit(measure_call, name):
    split = datasets.load_real(name)
    measure_call(
        lambda: RipperClassifier(random_state=0).fit(split.X_train, split.y_train),
        FIT,
        name,
        "treefast",
        rounds=split.rounds,
        compute_metrics=lambda model: {
            "score": split.score(model.predict(split.X_test)),
            "rules": len(extract_rules(model)),
        },
    )


def convert_to_strings(X):
    """Convert categorical columns to strings, with "?" for missing values."""
    names = X.select_dtypes(exclude="number").columns
    return X.astype(dict.fromkeys(names, object)).fillna(dict.fromkeys(names, "?"))


def test_fit_wittgenstein(measure_call):
    model = pytest.importorskip("wittgenstein").RIPPER(random_state=0)
    split = datasets.load_real("adult")
    X_train, X_test = convert_to_strings(split.X_train), convert_to_strings(split.X_test)
    measure_call(
        lambda: model.fit(X_train, split.y_train, pos_class=1),
        FIT,
        "adult",
        "wittgenstein",
        rounds=1,
        compute_metrics=lambda _: {
            "score": split.score(list(map(int, model.predict(X_test)))),
            "rules": len(model.ruleset_.rules) + 1,  # Its default rule is not listed.
        },
    )
