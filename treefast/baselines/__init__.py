"""Classic classifiers to compare trees with. They accept the same inputs as the trees."""

from treefast.baselines.bayes.naive import NaiveBayesClassifier
from treefast.baselines.bayes.network import BayesianNetwork
from treefast.baselines.bayes.network_classifier import BayesianNetworkClassifier
from treefast.baselines.mlp import MLPClassifier
from treefast.baselines.neighbors import KNeighborsClassifier
from treefast.baselines.perceptron import Perceptron
from treefast.baselines.ripper import RipperClassifier
from treefast.baselines.rote import RoteClassifier

__all__ = [
    "BayesianNetwork",
    "BayesianNetworkClassifier",
    "KNeighborsClassifier",
    "MLPClassifier",
    "NaiveBayesClassifier",
    "Perceptron",
    "RipperClassifier",
    "RoteClassifier",
]
