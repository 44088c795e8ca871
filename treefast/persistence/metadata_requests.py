"""Stores an estimator's scikit-learn metadata requests, as set by `set_fit_request`."""

import re
from typing import Any

from sklearn import config_context

ATTRIBUTE = "_metadata_request"
SETTER = re.compile(r"set_(\w+)_request")

type Requests = dict[str, dict[str, bool | str | None]]


def list_requests(model: Any) -> Requests:
    """Return for each method whether, or under which alias, it requests each argument."""
    methods = [match[1] for match in map(SETTER.fullmatch, dir(type(model))) if match]
    return {method: dict(getattr(vars(model)[ATTRIBUTE], method).requests) for method in methods}


def set_requests(model: Any, requests: Requests) -> None:
    with config_context(enable_metadata_routing=True):
        for method, aliases in requests.items():
            if aliases:
                getattr(model, f"set_{method}_request")(**aliases)
