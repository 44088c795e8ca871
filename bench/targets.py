"""Performance targets: bounds on a metric, aggregated over cases."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf


@dataclass(frozen=True)
class Target:
    """`metric` maps a case to a number or None, and `aggregate` reduces the numbers to one."""

    description: str
    groups: list[str]
    metric: Callable
    aggregate: Callable
    minimum: float = -inf
    maximum: float = inf
    tag: str | None = None

    def collect_values(self, cases):
        """Return the metric of each measured case that matches `groups` and `tag`."""
        selected = (
            case
            for case in cases
            if case.group in self.groups and (self.tag is None or self.tag in case.tags)
        )
        return [value for value in map(self.metric, selected) if value is not None]

    def is_met_by(self, measured):
        return self.minimum <= measured <= self.maximum


def make_metric_ratio(name, *peers):
    """Return a metric: treefast's value of `name` divided by the lowest among `peers`."""

    def compute_ratio(case):
        value = case.get_metric(name)
        lowest = min(filter(None, (case.get_metric(name, peer) for peer in peers)), default=None)
        return value / lowest if value and lowest else None

    return compute_ratio


def make_speedup_metric(*peers):
    """Return a metric: the time of the fastest of `peers` divided by treefast's time."""
    return lambda case: min(filter(None, map(case.compute_speedup, peers)), default=None)


def make_score_difference(peer):
    """Return a metric: treefast's held-out score minus that of `peer`."""

    def compute_difference(case):
        score, peer_score = case.get_metric("score"), case.get_metric("score", peer)
        return None if None in (score, peer_score) else score - peer_score

    return compute_difference
