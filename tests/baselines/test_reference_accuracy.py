"""Naive Bayes and RIPPER are as accurate as Weka's on the reference datasets."""

import numpy as np
import pytest

from tests.test_reference import load_reference_dataset, read_reference
from treefast.baselines import NaiveBayesClassifier, RipperClassifier


def cross_validate(model, X, y, seed=0):
    """Accuracy pooled over 10 stratified folds."""
    shuffled = np.random.default_rng(seed).permutation(len(y))
    folds = np.empty(len(y), int)
    folds[shuffled[y[shuffled].argsort(kind="stable")]] = np.arange(len(y)) % 10
    n_correct = 0
    for fold in range(10):
        is_test = folds == fold
        n_correct += (model.fit(X[~is_test], y[~is_test]).predict(X[is_test]) == y[is_test]).sum()
    return n_correct / len(y)


@pytest.mark.slow
def test_mean_accuracy_is_within_one_and_a_half_points_of_wekas():
    differences = [
        cross_validate(NaiveBayesClassifier(), *load_reference_dataset(name))
        - reference["NaiveBayes"]["mean"]
        for name, reference in read_reference("cv_accuracy")["accuracy"].items()
    ]
    assert np.mean(differences) > -0.015


@pytest.mark.slow
def test_accuracy_is_near_that_of_jrip():
    differences = []
    for name, answers in read_reference("cv_accuracy")["accuracy"].items():
        frame, y = load_reference_dataset(name)
        nominal = (frame.dtypes == "category").to_numpy()
        X = frame.apply(lambda x: x.cat.codes.where(x.notna()) if x.dtype == "category" else x)
        X, rng, is_correct = X.to_numpy(float), np.random.default_rng(0), []
        for _ in range(10 if len(y) < 30 else 1):
            folds = np.lexsort([rng.random(len(y)), y]).argsort() % 10
            for fold in range(10):
                model = RipperClassifier(categorical_features=nominal, random_state=len(is_correct))
                model.fit(X[folds != fold], y[folds != fold])
                is_correct.extend(model.predict(X[folds == fold]) == y[folds == fold])
        differences.append(np.mean(is_correct) - answers["JRip"]["mean"])
    assert np.mean(differences) > -0.015
