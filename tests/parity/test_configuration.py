"""scikit-learn's global configuration applies to treefast's estimators and to their workers."""

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from joblib import parallel_config
from numpy.testing import assert_array_equal
from sklearn import clone, config_context, get_config
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import treefast

X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["a", "b"])
Y = X.a - X.b


class ConfigRecorder(LinearRegression):
    def fit(self, X, y):
        self.config_ = get_config()
        return super().fit(X, y)


def test_parallel_members_get_the_transform_output():
    select_by_name = make_column_transformer(("passthrough", ["a"]))
    member = make_pipeline(StandardScaler(), select_by_name, LinearRegression())
    model = treefast.BaggingRegressor(member, 2, random_state=0)
    with config_context(transform_output="pandas"), parallel_config("threading"):
        expected = clone(model).fit(X, Y).predict(X)
        assert_array_equal(model.set_params(n_jobs=2).fit(X, Y).predict(X), expected)


def test_members_on_dask_workers_get_the_configuration():
    distributed = pytest.importorskip("distributed")
    options = {"processes": False, "n_workers": 1, "host": "127.0.0.1", "protocol": "tcp"}
    with (
        distributed.Client(dashboard_address="127.0.0.1:0", **options),
        parallel_config("dask"),
        config_context(transform_output="pandas"),
    ):
        model = treefast.BaggingRegressor(ConfigRecorder(), 2).fit(X, Y)
    assert [member.config_["transform_output"] for member in model] == ["pandas", "pandas"]


@pytest.mark.parametrize("interface", ["sparray", "spmatrix"])
def test_decision_path_follows_the_sparse_interface(interface):
    with config_context(sparse_interface=interface):
        expected = type(sklearn.tree.DecisionTreeRegressor().fit(X, Y).decision_path(X))
        assert type(treefast.DecisionTreeRegressor().fit(X, Y).decision_path(X)) is expected
        assert type(treefast.RandomForestRegressor(2).fit(X, Y).decision_path(X)[0]) is expected
