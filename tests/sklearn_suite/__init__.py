"""Runs scikit-learn's installed tree and ensemble tests on treefast: ``make test-sklearn``."""
