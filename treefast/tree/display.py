"""The HTML representation of a tree in notebooks."""

from collections.abc import Callable
from typing import Any

from sklearn import get_config
from sklearn.base import BaseEstimator

_renderers: dict[str, Callable[[Any], str]] = {}


def register_html_renderer(render: Callable[[Any], str]) -> None:
    """Set the function that renders a fitted tree. `treefast.export` calls this on import."""
    _renderers["text/html"] = render


class NotebookDisplayMixin(BaseEstimator):
    """Displays a fitted estimator as its tree, and an unfitted one as scikit-learn's diagram."""

    @property
    def _repr_html_(self) -> Callable[[], str]:
        diagram = super()._repr_html_  # An AttributeError if diagrams are turned off.
        return (lambda: _renderers["text/html"](self)) if "schema_" in vars(self) else diagram

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle = {"text/plain": repr(self)}
        if get_config()["display"] == "diagram":
            bundle["text/html"] = self._repr_html_()
        return bundle
