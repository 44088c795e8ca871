"""Histogram boosting that chooses its own hyperparameters."""
