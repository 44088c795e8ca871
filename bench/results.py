"""Reads pytest-benchmark's JSON results as cases, and writes them as CSV."""

import csv
import json
from dataclasses import dataclass, field
from typing import NamedTuple

from bench import ROOT

LATEST_PATH = ROOT / ".benchmarks" / "latest.json"
FULL_PATH = ROOT / ".benchmarks" / "full.json"


@dataclass
class Case:
    """One workload. `metrics[implementation]` holds "seconds" and any additional metrics."""

    group: str
    name: str
    tags: list[str]
    metrics: dict[str, dict[str, float]] = field(default_factory=dict)

    def get_metric(self, name, implementation="treefast"):
        """Return the metric, or None if it was not measured."""
        return self.metrics.get(implementation, {}).get(name)

    def compute_speedup(self, peer):
        """Return the peer's time divided by treefast's, or None unless both ran."""
        seconds, peer_seconds = self.get_metric("seconds"), self.get_metric("seconds", peer)
        return peer_seconds / seconds if seconds and peer_seconds else None


class Run(NamedTuple):
    machine: dict
    cases: list[Case]


def load_run(paths):
    """Merge JSON files into one run, whose machine is that of the last file.

    A later file overrides an earlier one for each (group, case, implementation) that it contains.
    """
    cases = {}
    for path in paths:
        raw = json.loads(path.read_text(encoding="utf-8"))
        for benchmark in raw["benchmarks"]:
            if info := benchmark["extra_info"]:  # Empty if the benchmark failed after its timing.
                key = benchmark["group"], info["case"]
                case = cases.setdefault(key, Case(*key, info["tags"]))
                metrics = {"seconds": benchmark["stats"]["min"]} | info["metrics"]
                case.metrics[info["implementation"]] = metrics
    return Run(raw["machine_info"], list(cases.values()))


def write_csv(cases, path):
    """Write one row per case and implementation. A metric that was not measured is empty."""
    rows = [
        {"group": case.group, "case": case.name, "implementation": implementation}
        | {name: f"{value:.6g}" for name, value in metrics.items()}
        for case in cases
        for implementation, metrics in case.metrics.items()
    ]
    column_names = list(dict.fromkeys(name for row in rows for name in row))
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, column_names, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
