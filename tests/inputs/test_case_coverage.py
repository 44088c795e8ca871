"""Every public estimator has a case, and every test in this directory uses the cases."""

import importlib
import inspect
import pkgutil
from pathlib import Path

from sklearn.base import BaseEstimator

import treefast
from tests.inputs.estimator_cases import ALL_CASES, EXCLUDED_ESTIMATORS


def test_every_public_estimator_is_listed():
    packages = [treefast] + [
        importlib.import_module(f"treefast.{module.name}")
        for module in pkgutil.iter_modules(treefast.__path__)
        if module.ispkg
    ]
    public = {
        exported
        for package in packages
        for name in getattr(package, "__all__", ())
        if inspect.isclass(exported := getattr(package, name))
        and issubclass(exported, BaseEstimator)
        and hasattr(exported, "fit")
    }
    assert (
        public
        == {estimator_case.estimator_class for estimator_case in ALL_CASES}
        | EXCLUDED_ESTIMATORS.keys()
    )


def test_every_test_takes_an_estimator_case():
    for path in set(Path(__file__).parent.glob("test_*.py")) - {Path(__file__)}:
        for name, test_function in vars(
            importlib.import_module(f"tests.inputs.{path.stem}")
        ).items():
            if name.startswith("test_"):
                assert "estimator_case" in inspect.signature(test_function).parameters, name
