"""scikit-learn's metadata routing, from a bagging ensemble to its members."""

from typing import Any

from sklearn import get_config
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)

from treefast.ensemble.meta import MetaEnsemble

CALLERS = ["fit", "predict", "predict_proba", "predict_log_proba", "decision_function"]


class MetadataRoutingMixin(MetaEnsemble):
    _is_hard_voting: Any

    def _get_callee(self, caller: str) -> str:
        """Return the members' method that the ensemble's method `caller` calls."""
        if caller in ("fit", "decision_function"):
            return caller
        has_probabilities = hasattr(self._template, "predict_proba") and not self._is_hard_voting
        return "predict_proba" if has_probabilities else "predict"

    def _get_own_routing(self) -> MetadataRouter:
        """Return the metadata requests of the ensemble and its members."""
        mapping = MethodMapping()
        for caller in CALLERS:
            if hasattr(self, caller):
                mapping.add(caller=caller, callee=self._get_callee(caller))
        router = MetadataRouter(owner=self).add_self_request(self)
        return router.add(estimator=self._template, method_mapping=mapping)

    def _route_params(self, caller: str, params: dict[str, Any]) -> dict[str, Any]:
        """Return the members' arguments. Requested ones are routed, and the rest passed through."""
        if not params or not get_config()["enable_metadata_routing"]:
            return params
        callee = self._get_callee(caller)
        names = get_routing_for_object(self._template).consumes(callee, params)
        routed = process_routing(self, caller, **{name: params[name] for name in names})
        requested = names | self._find_callback_params(params) if caller == "fit" else names
        rest = {name: value for name, value in params.items() if name not in requested}
        return rest | dict(routed["estimator"][callee])
