"""Every ensemble follows scikit-learn's callback protocol."""

import pickle
import re
import threading

import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.callback import FitCallback, ProgressBar, ScoringMonitor
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import treefast as tf
from tests.ensemble.boosting.boosters import make_numeric_data

X, Y, WEIGHTS = make_numeric_data(n_rows=200)
X_VAL, Y_VAL, _ = make_numeric_data(n_rows=50, seed=1)
FACTORIES = {
    "exact": lambda size: tf.GradientBoostingRegressor(n_estimators=size, random_state=0),
    "histogram": lambda size: tf.HistGradientBoostingRegressor(max_iter=size, random_state=0),
    "forest": lambda size: tf.RandomForestRegressor(size, random_state=0),
    "bagging": lambda size: tf.BaggingRegressor(n_estimators=size, random_state=0),
    "external": lambda size: tf.BaggingRegressor(Ridge(), size, random_state=0),
    "adaboost": lambda size: tf.AdaBoostRegressor(n_estimators=size, random_state=0),
}
parametrize_factory = pytest.mark.parametrize("make_model", FACTORIES.values(), ids=FACTORIES)


class Recorder(FitCallback):
    """Stops the fit after `max_tasks` subtasks, and raises at the event `failing_event`."""

    def __init__(self, max_tasks=None, failing_event=None):
        self.max_tasks, self.failing_event = max_tasks, failing_event
        self.events, self.models, self.thread_ids = [], [], set()

    def record_event(self, *event):
        self.events.append(event)
        self.thread_ids.add(threading.get_ident())
        if event == self.failing_event:
            raise RuntimeError("failing_event")

    def setup(self, estimator, context):
        self.record_event("setup")

    def teardown(self, estimator, context):
        self.record_event("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.record_event("begin", context.task_id if context.parent else "fit")

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.record_event("end", context.task_id if context.parent else "fit")
        self.models.append(fitted_estimator)
        return context.task_id + 1 == self.max_tasks


@parametrize_factory
@pytest.mark.parametrize(("max_tasks", "n_tasks"), [(None, 4), (2, 2)])
def test_hooks_run_in_order_and_receive_each_smaller_model(make_model, max_tasks, n_tasks):
    recorder = Recorder(max_tasks)
    model = make_model(4).set_callbacks(recorder).fit(X, Y)
    tasks = [(hook, index) for index in range(n_tasks) for hook in ("begin", "end")]
    assert recorder.events == [("setup",), ("begin", "fit"), *tasks, ("end", "fit"), ("teardown",)]
    sizes = [*range(1, n_tasks + 1), n_tasks, n_tasks]
    for size, actual in zip(sizes, [*recorder.models, model], strict=True):
        assert_array_equal(actual.predict(X_VAL), make_model(size).fit(X, Y).predict(X_VAL))


@pytest.mark.parametrize("n_jobs", [1, 4])
def test_a_stopped_forest_is_the_smaller_forest_with_any_threads(n_jobs):
    X, y, _ = make_numeric_data(n_rows=3000)
    recorder, options = Recorder(max_tasks=30), {"oob_score": True, "random_state": 0}
    forest = tf.RandomForestRegressor(200, max_depth=5, n_jobs=n_jobs, **options)
    forest.set_callbacks(recorder).fit(X, y)
    expected = tf.RandomForestRegressor(30, max_depth=5, **options).fit(X, y)
    assert_array_equal(forest.oob_prediction_, expected.oob_prediction_)
    assert recorder.thread_ids == {threading.get_ident()}


def test_stopping_external_members_in_threads_gives_no_warning():
    model = tf.BaggingRegressor(Ridge(), 50, n_jobs=2).set_callbacks(Recorder(max_tasks=3))
    with parallel_config(backend="threading"):
        assert len(model.fit(X, Y)) == 3


@parametrize_factory
@pytest.mark.parametrize("event", [("setup",), ("end", 1), ("end", "fit"), ("teardown",)])
def test_a_failing_hook_leaves_the_estimator_unchanged(make_model, event):
    recorder = Recorder(failing_event=event)
    model = make_model(3).fit(X_VAL, Y_VAL).set_callbacks(recorder)
    expected = dict(vars(model))
    with pytest.raises(RuntimeError, match="failing_event"):
        model.fit(X, Y)
    assert vars(model).keys() == expected.keys()
    assert all(vars(model)[name] is value for name, value in expected.items())
    assert recorder.events[-1] == ("teardown",)


@parametrize_factory
def test_scoring_monitor_receives_weights(make_model):
    monitor = ScoringMonitor(scoring_train="r2")
    model = make_model(3).set_callbacks(monitor).fit(X, Y, sample_weight=WEIGHTS)
    expected = r2_score(Y, model.predict(X), sample_weight=WEIGHTS)
    assert monitor.get_logs().train_scores[-1]["r2"] == expected


@parametrize_factory
def test_validation_data_is_routed_through_a_pipeline(make_model):
    with config_context(enable_metadata_routing=True):
        monitor = ScoringMonitor(scoring_val="r2")
        pipeline = make_pipeline(make_model(3).set_callbacks(monitor))
        pipeline.fit(X, Y, X_val=X_VAL, y_val=Y_VAL)
    scores = monitor.get_logs().val_scores
    assert len(scores) == 4
    assert scores[-1]["r2"] == r2_score(Y_VAL, pipeline.predict(X_VAL))


@pytest.mark.parametrize("name", ["forest", "adaboost"])
def test_metadata_that_no_callback_requests_is_rejected(name):
    with pytest.raises(TypeError, match="unexpected keyword argument 'X_val'"):
        FACTORIES[name](3).fit(X, Y, X_val=X_VAL)


@pytest.mark.parametrize("name", ["histogram", "forest"])
def test_a_search_propagates_its_progress_bar(name, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    search = GridSearchCV(FACTORIES[name](2), {"max_depth": [2]}, cv=2)
    search.set_callbacks(ProgressBar()).fit(X, Y)
    assert re.search(r"Regressor - fit #1 .* 100%", capsys.readouterr().out)
    assert vars(search.best_estimator_).keys() == vars(FACTORIES[name](2).fit(X, Y)).keys()


@pytest.mark.parametrize("name", ["exact", "histogram", "forest", "adaboost"])
def test_clone_and_pickle_keep_callbacks_and_save_omits_them(name, tmp_path):
    recorder = Recorder(max_tasks=2)
    model = FACTORIES[name](4).set_callbacks(recorder).fit(X, Y)
    expected = model.predict(X)
    for copy in clone(model), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.fit(X, Y).predict(X), expected)
    for source in model, recorder.models[1]:
        tf.save(source, tmp_path / "model")
        loaded = tf.load(tmp_path / "model")
        assert_array_equal(loaded.predict(X), expected)
        assert_array_equal(loaded.fit(X, Y).predict(X), FACTORIES[name](4).fit(X, Y).predict(X))


def test_each_round_exposes_its_validation_score():
    recorder = Recorder()
    model = tf.HistGradientBoostingRegressor(max_iter=5, scoring="r2").set_callbacks(recorder)
    model.fit(X, Y, X_val=X_VAL, y_val=Y_VAL)
    actual = [each.validation_score_[-1] for each in recorder.models]
    assert_allclose(actual, [r2_score(Y_VAL, each.predict(X_VAL)) for each in recorder.models])


@pytest.mark.parametrize("name", ["exact", "forest"])
def test_a_warm_start_continues_a_stopped_fit(name):
    model = FACTORIES[name](5).set_params(warm_start=True).set_callbacks(Recorder(2)).fit(X, Y)
    recorder = Recorder()
    model.set_callbacks(recorder).fit(X, Y)
    assert [len(each) for each in recorder.models] == [3, 4, 5, 5]
    assert_array_equal(model.predict(X), FACTORIES[name](5).fit(X, Y).predict(X))
