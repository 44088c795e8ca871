"""Exceptions that several subpackages raise."""

from typing import Any


class UnsupportedModelError(ValueError, TypeError):
    """A format cannot express a model exactly.

    Examples
    --------
    >>> from treefast import AdaBoostClassifier, to_sklearn
    >>> try:
    ...     to_sklearn(AdaBoostClassifier().fit([[1], [2]], ["low", "high"]))
    ... except UnsupportedModelError:
    ...     print("Keep it with treefast.save.")
    Keep it with treefast.save.
    """


def make_unsupported_error(model: Any, function_name: str, reason: str) -> UnsupportedModelError:
    return UnsupportedModelError(
        f"{function_name} cannot take this {type(model).__name__}: {reason}."
    )
