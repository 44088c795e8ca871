"""The manual's way to store a Pipeline, with its list of trusted types."""

import ast
import os
import re
from pathlib import Path
from pkgutil import resolve_name

import pytest
from numpy.testing import assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import treefast as tf
from tests.export.mixed_table import X_TEST, X_TRAIN, make_targets

PAGE = (Path(__file__).parents[2] / "docs" / "saving.md").read_text(encoding="utf-8")
TRUSTED_TYPES = ast.literal_eval(re.search(r"TREEFAST_TYPES = (\[.*?\])", PAGE, re.DOTALL)[1])
CATEGORICAL = ["color", "town", "size", "code", "day", "zoned", "wait"]
TARGETS = make_targets(X_TRAIN) | {"many": X_TRAIN.index % 20}
MODELS = [
    (tf.DecisionTreeClassifier(max_depth=4, categorical_features=CATEGORICAL), "three"),
    (tf.DecisionTreeRegressor(max_depth=3, pruning="cost_complexity"), "number"),
    (tf.RandomForestClassifier(2), "many"),
    (tf.RandomForestQuantileRegressor(2), "number"),
    (tf.ExtraTreesRegressor(2), "number"),
    (tf.IsolationForest(n_estimators=2), "number"),
    (tf.AdaBoostClassifier(n_estimators=2), "two"),
    (tf.GradientBoostingRegressor(n_estimators=2), "number"),
    (tf.HistGradientBoostingClassifier(max_iter=2, early_stopping=True), "three"),
    (tf.AutoBoostingRegressor(max_iter=2), "number"),
]


def test_the_error_for_a_pipeline_recommends_skops(tmp_path):
    with pytest.raises(ValueError, match=r"Pipeline.*skops\.io\.dump"):
        tf.save(make_pipeline(StandardScaler(), tf.ID3Classifier()), tmp_path / "model")
    assert not any(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize(("model", "target"), MODELS, ids=lambda each: type(each).__name__)
def test_a_loaded_pipeline_predicts_identically(model, target):
    import skops.io

    scaler = make_column_transformer(
        (StandardScaler(), ["number"]), remainder="passthrough", verbose_feature_names_out=False
    )
    pipeline = make_pipeline(scaler.set_output(transform="pandas"), model)
    expected = pipeline.fit(X_TRAIN, TARGETS[target]).predict(X_TEST)
    loaded = skops.io.loads(skops.io.dumps(pipeline), trusted=[*TRUSTED_TYPES, type(model)])
    assert loaded[-1].schema_.features == model.schema_.features
    assert_array_equal(loaded.predict(X_TEST), expected, strict=True)


@pytest.mark.slow
def test_the_trusted_types_are_classes_and_exclude_functions():
    import skops.io

    for name in TRUSTED_TYPES:
        trusted_type = resolve_name(name)
        assert isinstance(trusted_type, type)
        assert f"{trusted_type.__module__}.{trusted_type.__name__}" == name
    with pytest.raises(skops.io.exceptions.UntrustedTypesFoundException, match="getcwd"):
        skops.io.loads(skops.io.dumps(FunctionTransformer(os.getcwd)), trusted=TRUSTED_TYPES)
