"""scikit-learn's callback protocol, for a fit that is a sequence of rounds or members."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from sklearn import get_config
from sklearn.callback import CallbackContext, CallbackSupportMixin, with_callbacks
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object

# The decorator is scikit-learn's only public way to call the `teardown` hooks.
_tear_down_callbacks = with_callbacks(lambda estimator: None)


def omit_callbacks(attributes: dict[str, Any]) -> dict[str, Any]:
    """Return an estimator's `attributes` without its callbacks and their contexts."""
    return {
        name: value
        for name, value in attributes.items()
        if not (name.startswith("_") and "callback" in name)
    }


@dataclass
class FitTasks:
    """Calls the hooks of one fit's subtasks, which run one after another."""

    estimator: Any
    root: CallbackContext
    task_name: str
    X: Any
    y: Any
    metadata: dict[str, dict[str, Any]]  # by hook name
    _current: Any = None

    def begin_task(self) -> None:
        self._current = self.root.subcontext(task_name=self.task_name)
        self.call_hooks(self._current, "on_fit_task_begin", None)

    def end_task(self, get_model: Callable[[], Any]) -> bool:
        """Return whether to stop. `get_model` runs only if a hook takes `fitted_estimator`."""
        return self.call_hooks(self._current, "on_fit_task_end", get_model)

    def call_hooks(
        self, context: CallbackContext, hook_name: str, get_model: Callable[[], Any] | None
    ) -> Any:
        def get_attributes() -> dict[str, Any] | None:
            # Replacing the whole dictionary leaves no attribute of an earlier fit.
            return get_model and {"__dict__": omit_callbacks(vars(get_model()))}

        return getattr(context, f"call_{hook_name}")(
            estimator=self.estimator,
            X=self.X,
            y=self.y,
            metadata=self.metadata[hook_name],
            reconstruction_attributes=get_attributes,
        )


class CallbackMixin(CallbackSupportMixin):
    """Adds `set_callbacks`. `fit` trains and sets its attributes inside `_run_callbacks`."""

    @property
    def _has_callbacks(self) -> bool:
        return "_skl_callbacks" in vars(self)

    @contextmanager
    def _run_callbacks(
        self, task_name: str, max_tasks: int, X: Any, y: Any, **metadata: Any
    ) -> Iterator[FitTasks | None]:
        """Call the hooks of the fit as a whole, and yield its tasks, or None without callbacks.

        If the block or any hook raises, the estimator's attributes are restored.
        """
        if not self._has_callbacks:
            yield None
            return
        previous_attributes = self.__dict__
        self.__dict__ = dict(previous_attributes)
        try:
            try:
                root = self._init_callback_context(max_subtasks=max_tasks)
                tasks = FitTasks(self, root, task_name, X, y, self._route_to_callbacks(metadata))
                tasks.call_hooks(root, "on_fit_task_begin", None)
                yield tasks
                tasks.call_hooks(root, "on_fit_task_end", lambda: self)
            finally:
                _tear_down_callbacks(self)
        except BaseException:
            self.__dict__ = previous_attributes
            raise

    def _get_callback_router(self) -> MetadataRouter:
        return get_routing_for_object(self._add_callback_routing(MetadataRouter(owner=self)))

    def _find_callback_params(self, params: dict[str, Any]) -> set[str]:
        """Return the names among `params` that a callback requests."""
        if not params or not get_config()["enable_metadata_routing"]:
            return set()
        return self._get_callback_router().consumes("fit", params)

    def _check_callback_params(self, params: dict[str, Any]) -> None:
        if unexpected := sorted(params.keys() - self._find_callback_params(params)):
            raise TypeError(
                f"{type(self).__name__}.fit() got an unexpected keyword argument "
                f"{unexpected[0]!r}, which no callback requests through metadata routing."
            )

    def _route_to_callbacks(self, metadata: dict[str, Any]) -> dict[str, dict[str, Any]]:
        if not get_config()["enable_metadata_routing"]:
            return self._get_manual_callback_params(metadata.get("sample_weight"))
        params = {name: value for name, value in metadata.items() if value is not None}
        return self._get_callback_router().route_params(caller="fit", params=params)["callback"]

    def _get_own_routing(self) -> Any:
        """Return the metadata requests of the estimator without its callbacks."""
        return super(CallbackSupportMixin, self).get_metadata_routing()

    def get_metadata_routing(self) -> Any:
        """Return the metadata requests of the estimator and of its callbacks."""
        routing = self._get_own_routing()
        if not self._has_callbacks:
            return routing
        if not isinstance(routing, MetadataRouter):
            routing = MetadataRouter(owner=self).add_self_request(routing)
        return self._add_callback_routing(routing)
