"""Loading a corrupt file raises ValueError, whether or not its checksum is valid."""

import copy
import pickle
import tracemalloc
from collections import Counter

import numpy as np
import pytest

from tests.persistence import fuzz
from tests.persistence.file_mutation import find_records, parse_file, write_raw_file
from tests.persistence.models import get_fitted_model
from tests.persistence.write_fixtures import CURRENT_FORMAT_DIRECTORY
from treefast import RandomForestRegressor, load, save


def get_fixture_path(name):
    return CURRENT_FORMAT_DIRECTORY / f"{name}.treefast"


def test_truncated_extended_and_altered_files_are_rejected(path):
    raw = get_fixture_path("id3").read_bytes()
    offsets = [*range(40), *range(40, len(raw), 13), len(raw) - 1]
    altered = [raw[:offset] + bytes([raw[offset] ^ 16]) + raw[offset + 1 :] for offset in offsets]
    for corrupted in [
        *altered,
        *(raw[:offset] for offset in offsets),
        raw + b"\0",
        pickle.dumps([]),
    ]:
        path.write_bytes(corrupted)
        with pytest.raises(ValueError, match=r"corrupt|truncated|newer"):
            load(path)


@pytest.mark.slow
def test_mutated_files_are_rejected_or_safe_to_use(path):
    outcomes = Counter(fuzz.run_case(seed, path) for seed in range(300))
    assert min(outcomes["rejected"], outcomes["used"]) > 50


def make_label_record(*items):
    return {"$": "array", "dtype": "|O", "shape": [len(items)], "items": list(items)}


@pytest.mark.parametrize(
    ("name", "record", "change", "message"),
    [
        ("id3", "ID3Classifier", {"$": "os.system"}, "unknown record type"),
        ("id3", "ID3Classifier", {"predict": 1}, "'predict'"),
        ("id3", "ID3Classifier", {"classes_": make_label_record("a", "b")}, r"tree_\.value\.shape"),
        ("id3", "tree", {"n_features": 8}, r"n_features must be 7, got 8"),
        (
            "cart_classifier",
            "Feature",
            {"levels": {"$": "tuple", "items": ["a"]}},
            "unknown category",
        ),
        ("cart_classifier", "tree", {"missing": "learn"}, "corrupt at node"),
        ("cart_regressor", "RandomState", {"position": 10**6}, "RandomState"),
        (
            "adaboost_classifier",
            "AdaBoostClassifier",
            {"classes_": make_label_record(1)},
            "class counts",
        ),
        ("forest_classifier", "tree", {"missing": "fractional"}, "values do not match"),
        ("forest_classifier", "Bag", {"n_rows": 1000}, "bag"),
        ("boosting_classifier", "Stages", {"rates": [0.1]}, r"len\(stages_\.trees\)"),
        ("boosting_classifier", "Stages", {"link": "logit"}, "does not match 3 classes"),
        ("neighbors", "KNeighborsClassifier", {"classes_": make_label_record("a")}, "labels_"),
        ("rote", "RoteClassifier", {"classes_": make_label_record(*"abcd")}, "class_prior_"),
        ("perceptron", "Perceptron", {"classes_": make_label_record(*"abc")}, r"coef_\.shape"),
        ("mlp", "MLPClassifier", {"activation_": "glu"}, "layer shapes"),
        ("selector", "OOBImportanceSelector", {"estimator": {}}, "must be a bagged ensemble"),
        ("selector", "OOBImportanceSelector", {"n_features_in_": 3}, "feature count"),
    ],
)
def test_inconsistent_components_are_rejected(path, name, record, change, message):
    data, document = parse_file(get_fixture_path(name))
    for each in find_records(document, record):
        if record != "Feature" or each["name"] == "colour":
            if "classes_" in change:  # Other records may refer to the array that is replaced.
                each["categorical_features"] = each["classes_"]
            each.update(change)
    write_raw_file(path, data, document)
    with pytest.raises(ValueError, match=message):
        load(path)


def enlarge_schema(document):
    find_records(document, "Schema")[0].update(n_features=2**27, labels=None)


def enlarge_column(document):
    document[0]["n_children"]["lengths"] = [2**31]


def enlarge_text(document):
    find_records(document, "ID3Classifier")[0]["classes_"]["dtype"] = "<U99999999"


def enlarge_document(document):
    document[1]["criterion"] = [[]] * 10**6


def enlarge_range(document):
    document[0]["gain"]["lengths"] = {"$": "range", "start": 0, "stop": 10**12, "step": 1}


@pytest.mark.parametrize(
    "enlarge", [enlarge_schema, enlarge_column, enlarge_range, enlarge_text, enlarge_document]
)
def test_a_small_file_cannot_allocate_much_memory(path, enlarge):
    data, document = parse_file(get_fixture_path("id3"))
    enlarge(document)
    write_raw_file(path, data, document)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="memory limit"):
            load(path)
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


def test_deep_nesting_is_rejected(path):
    write_raw_file(path, b"", b"[" * 100_000 + b"]" * 100_000)
    with pytest.raises(ValueError, match="corrupt"):
        load(path)


@pytest.mark.parametrize("field", ["feature", "first_child", "n_children", "n_branches", "n_terms"])
def test_a_corrupt_base_estimator_is_rejected_when_unpickled(field):
    packed = copy.deepcopy(get_fitted_model("forest_classifier")[0].compact_tree_)
    packed.outline.tests[field] = np.array([10**6])
    with pytest.raises(ValueError, match="corrupt"):
        pickle.loads(pickle.dumps(packed))


def is_rejected(function):
    try:
        function()
    except ValueError:
        return True
    return False


@pytest.mark.parametrize("name", ["forest_classifier", "extra_regressor", "forest_regressor"])
def test_compact_trees_are_rejected_exactly_when_their_expansion_is(name):
    packed = copy.deepcopy(get_fitted_model(name)[0].compact_tree_)
    random = np.random.default_rng(0)
    splits, n_inner, outcomes = packed.outline.tests, packed.outline.is_inner.sum(), Counter()
    for field in sorted(splits.keys() - {"threshold", "gain"}) * 30:
        column = splits[field]
        splits[field] = np.broadcast_to(column, n_inner).astype(np.int64)
        splits[field][random.integers(n_inner)] += random.choice([-2, -1, 1, 2, 300, 2**31])
        outcomes[is_rejected(packed.check), is_rejected(packed.build_structure)] += 1
        splits[field] = column
    assert outcomes.keys() == {(True, True), (False, False)}


@pytest.mark.parametrize("n_categories", [20, 400])
def test_a_split_on_an_unknown_category_is_rejected(path, n_categories):
    rows = "c" + (np.arange(4000) % n_categories).astype(str)[:, None]
    save(RandomForestRegressor(1, random_state=0).fit(rows, np.arange(4000) % n_categories), path)
    data, document = parse_file(path)
    del find_records(document, "Feature")[0]["levels"]["items"][2:]
    write_raw_file(path, data, document)
    with pytest.raises(ValueError, match="unknown category"):
        load(path)


def test_a_base_estimator_that_lacks_values_is_rejected_when_unpickled():
    packed = copy.deepcopy(get_fitted_model("forest_classifier")[0].compact_tree_)
    packed.values = packed.values[:-1]
    with pytest.raises(ValueError, match="corrupt"):
        pickle.loads(pickle.dumps(packed))
