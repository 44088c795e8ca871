"""Files of every format version still load, and format changes are detected."""

import json
import pickle
import warnings

import pytest
from numpy.testing import assert_allclose, assert_equal
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import InconsistentVersionWarning

import treefast
from tests.persistence.file_mutation import find_records, parse_file, write_raw_file
from tests.persistence.models import EVERY_VALUE, assert_same
from tests.persistence.write_fixtures import (
    CURRENT_FORMAT_DIRECTORY,
    FIXTURE_DIRECTORY,
    describe_case,
    list_fields,
)
from treefast import _versions, load, pruning, save
from treefast.persistence.registry import CLASS_CODECS
from treefast.persistence.value_codecs import VALUE_CODECS

FILES = sorted(
    file for file in FIXTURE_DIRECTORY.glob("format-*/*.treefast") if file.stem != "values"
)
PICKLES = sorted(FIXTURE_DIRECTORY.glob("format-*/*.pickle"))


def load_fixture(file):
    if file.suffix == ".treefast":
        return load(file)
    with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
        return pickle.loads(file.read_bytes())


@pytest.mark.slow
@pytest.mark.parametrize(
    "file", FILES + PICKLES, ids=lambda file: f"{file.parent.name}-{file.name}"
)
def test_a_stored_model_keeps_its_predictions_and_attributes(file):
    actual = describe_case(file.stem, load_fixture(file))
    for name, expected in json.loads(file.with_suffix(".json").read_text()).items():
        if set(map(type, expected)) == {float}:  # A link's exp may round differently by platform.
            assert_allclose(actual[name], expected, rtol=1e-12, err_msg=name)
        else:
            assert actual[name] == expected, name


@pytest.mark.parametrize(
    "directory", sorted(FIXTURE_DIRECTORY.glob("format-*")), ids=lambda directory: directory.name
)
def test_stored_values_load_unchanged(directory):
    values = load(directory / "values.treefast").class_weight
    assert_same(values, EVERY_VALUE[: len(values)])


@pytest.mark.slow
@pytest.mark.parametrize(
    "file", FILES + PICKLES, ids=lambda file: f"{file.parent.name}-{file.name}"
)
def test_a_stored_model_can_be_cloned_and_stored_again(file, path):
    model = load_fixture(file)
    expected = describe_case(file.stem, model)
    assert clone(model).get_params().keys() == model.get_params().keys()
    assert_equal(describe_case(file.stem, pickle.loads(pickle.dumps(model))), expected)
    if file.stem != "pipeline":
        save(model, path)
        assert_equal(describe_case(file.stem, load(path)), expected)


@pytest.mark.parametrize("suffix", [".treefast", ".pickle"])
def test_format_1_trees_keep_their_category_penalty(suffix):
    assert (
        load_fixture(FIXTURE_DIRECTORY / "format-1-v0.2.0" / f"text_tree{suffix}").category_penalty
        == 0
    )
    bagging = load_fixture(FIXTURE_DIRECTORY / "format-1-v0.2.0" / f"bagging_regressor{suffix}")
    assert bagging.category_penalty * bagging.estimator.category_penalty == 1
    assert [tree.category_penalty for tree in bagging.estimators_] == [1, 1]


def test_a_pickle_of_a_newer_format_is_rejected(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(_versions, "VERSION", _versions.VERSION + 1)
        stored = pickle.dumps(treefast.DecisionTreeClassifier())
    with pytest.raises(ValueError, match="Upgrade treefast"):
        pickle.loads(stored)


def test_the_saved_fields_are_those_of_the_format():
    """If this fails, docs/file-format.md says how to add a class or to start the next format."""
    assert list_fields() == json.loads((CURRENT_FORMAT_DIRECTORY / "fields.json").read_text())


def test_every_public_class_can_be_saved_and_has_a_fixture():
    public = [getattr(module, name) for module in (treefast, pruning) for name in module.__all__]
    classes = {
        each for each in public if isinstance(each, type) and issubclass(each, BaseEstimator)
    }
    assert classes <= {codec.cls for codec in CLASS_CODECS.values()}
    documents = [parse_file(file)[1] for file in CURRENT_FORMAT_DIRECTORY.glob("*.treefast")]
    assert CLASS_CODECS.keys() | VALUE_CODECS.keys() <= {
        record["$"] for record in find_records(documents)
    }


def test_a_migration_brings_an_older_record_up_to_date(path, monkeypatch):
    def rename(name, fields):
        if name == "OldID3":
            name, fields["min_gain"] = "ID3Classifier", fields.pop("least_gain")
        return name, fields

    data, (table, model) = parse_file(CURRENT_FORMAT_DIRECTORY / "id3.treefast")
    del model["min_gain"]
    write_raw_file(
        path, data, [table, model | {"$": "OldID3", "least_gain": 0.25}], _versions.VERSION
    )
    monkeypatch.setitem(_versions.MIGRATIONS, _versions.VERSION, rename)
    monkeypatch.setattr(_versions, "VERSION", _versions.VERSION + 1)
    assert load(path).min_gain == 0.25


def test_a_newer_format_is_rejected(path):
    write_raw_file(path, *parse_file(FILES[0]), _versions.VERSION + 1)
    with pytest.raises(ValueError, match=r"newer than this release.*Upgrade treefast"):
        load(path)
