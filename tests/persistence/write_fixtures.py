"""Writes the fixtures of the current format: ``python -m tests.persistence.write_fixtures``.

It only adds missing fixtures, since an existing one represents files that users have.
"""

import json
import pickle
from pathlib import Path

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from tests.persistence.models import (
    CASES,
    EVERY_VALUE,
    X,
    compute_outputs,
    get_fitted_model,
    get_single_trees,
)
from tests.persistence.release_cases import RELEASE_CASES
from treefast import ID3Classifier, _versions, save
from treefast.persistence import trees
from treefast.persistence.registry import CLASS_CODECS

FIXTURE_DIRECTORY = Path(__file__).parent
CURRENT_FORMAT_DIRECTORY = FIXTURE_DIRECTORY / f"format-{_versions.VERSION}"
SCALAR_TYPES = str, bool, int, float, type(None)
NODE_ATTRIBUTES = "threshold", "impurity", "gain", "n_node_samples", "saw_missing", "value"


def list_fields():
    return {name: sorted(codec.fields) for name, codec in CLASS_CODECS.items()} | {
        "trees": sorted(trees.COLUMNS)
    }


def describe_model(model):
    """Return a model's public outputs and attributes, as lists of numbers or of text."""
    attributes = compute_outputs(model, X[::6])
    attributes |= {name: value for name, value in vars(model).items() if name.endswith("_")}
    attributes["feature_importances_"] = getattr(model, "feature_importances_", None)
    for name in "tree_", "compact_tree_", "estimators_":
        attributes.pop(name, None)
    attributes = {
        name: value for name, value in attributes.items() if not hasattr(value, "__dict__")
    }
    attributes |= {
        f"table {name}": row for name, row in getattr(model, "pruning_table_", {}).items()
    }
    attributes |= {
        name: value for name, value in model.get_params().items() if type(value) in SCALAR_TYPES
    }
    attributes["bags"] = [rows[:10] for rows in getattr(model, "estimators_samples_", [])]
    for tree in get_single_trees(model)[-1:]:
        attributes |= {name: getattr(tree.tree_, name)[:5] for name in NODE_ATTRIBUTES}
    if hasattr(model, "schema_"):
        attributes["levels"] = [list(feature.levels) for feature in model.schema_.features]
    return {name: _flatten(value) for name, value in attributes.items()}


def _flatten(value):
    parts = value if isinstance(value, list) else [value]
    return [item for part in parts for item in np.ravel(part).tolist()]


def describe_case(name, model):
    if name not in RELEASE_CASES:
        return describe_model(model)
    outputs = compute_outputs(model, RELEASE_CASES[name][1][::2])
    return {method: _flatten(values) for method, values in outputs.items()}


def fit_case(name):
    if name in CASES:
        return get_fitted_model(name)
    model, X, y = RELEASE_CASES[name]
    return clone(model).fit(X, y)


def main():
    CURRENT_FORMAT_DIRECTORY.mkdir(exist_ok=True)
    for name in (*CASES, *RELEASE_CASES):
        if (path := CURRENT_FORMAT_DIRECTORY / f"{name}.json").exists():
            continue
        model = fit_case(name)
        path.write_text(json.dumps(describe_case(name, model)) + "\n")
        path.with_suffix(".pickle").write_bytes(pickle.dumps(model))
        if not isinstance(model, Pipeline):
            save(model, path.with_suffix(".treefast"))
    if not (path := CURRENT_FORMAT_DIRECTORY / "values.treefast").exists():
        save(ID3Classifier(class_weight=EVERY_VALUE), path)
    path = CURRENT_FORMAT_DIRECTORY / "fields.json"
    frozen = list_fields() | (json.loads(path.read_text()) if path.exists() else {})
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(each)}" for name, each in frozen.items())
    path.write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main()
