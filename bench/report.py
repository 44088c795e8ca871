"""Print saved benchmark results as Markdown, or regenerate the results in docs/ from them.

To run the benchmarks in parts, copy .benchmarks/latest.json after each part, and then run
``python -m bench.report --write part1.json part2.json``.
"""

import argparse
import re
import sys
from importlib import import_module
from math import inf
from pathlib import Path
from statistics import geometric_mean, median

from bench import ROOT, bench_auto_boosting, bench_quality, results
from bench.chart import draw_chart
from bench.summary import evaluate_group, summarize_workloads

DOCS_DIRECTORY = ROOT / "docs"
CSV_NAME = "benchmark_results.csv"
WEAKEST_CASE_COUNT = 15
# Implementations that are treefast with other settings, and therefore not peers.
TREEFAST_VARIANTS = {
    "treefast",
    "local fit",
    "read whole",
    "one thread",
    "default fit",
    "ordinal codes",
    "category dtype",
}
QUALITY_GROUPS = {*bench_quality.MODELS, bench_auto_boosting.GROUP}
TARGET_HEADER = ["Target", "Cases", "Bound", "Measured", "Result"]


def write_docs(run, directory=DOCS_DIRECTORY):
    """Write the CSV file and the chart, and replace benchmarks.md from "## Results" onward."""
    results.write_csv(run.cases, directory / CSV_NAME)
    if summaries := summarize_workloads(run.cases):
        draw_chart(summaries, directory / "speed.svg")
    else:
        print("speed.svg is unchanged: the results contain no summary workload.", file=sys.stderr)
    page = directory / "benchmarks.md"
    introduction = page.read_text(encoding="utf-8").partition("## Results")[0]
    unpadded = re.sub(" +", " ", re.sub("-{4,}", "---", render_overview(run)))
    link = f"[{CSV_NAME}]({CSV_NAME}) contains every case."
    page.write_text(f"{introduction}{unpadded}\n\n{link}\n", encoding="utf-8")


def render_overview(run):
    """Return the "Results" section, omitting subsections that have no measurements."""
    sections = {
        "Summary": _format_summary(run.cases),
        "Quality summary": _format_quality(run.cases),
        "AutoBoosting": _format_auto_boosting(run.cases),
        "Missed targets": _format_missed_targets(run.cases),
        "Weakest cases": _format_weakest_cases(run.cases),
    }
    rendered = (f"### {title}\n\n{body}" for title, body in sections.items() if body)
    return "\n\n".join(["## Results", _format_machine(run.machine), *rendered])


def render_full_report(run):
    """Return the overview, followed by every measured target and every case."""
    groups = {}
    for case in run.cases:
        groups.setdefault(case.group, []).append(case)
    targets = [row for row in _evaluate_targets(run.cases) if row[-1] != "not run"]
    sections = [
        render_overview(run),
        f"## All targets\n\n{_format_table(TARGET_HEADER, targets)}",
        "## All cases",
        "A ratio is the peer's time divided by treefast's. A score is held-out accuracy or R².",
        *(f"### {group}\n\n{_format_cases(cases)}" for group, cases in groups.items()),
    ]
    return "\n\n".join(sections)


def _format_machine(machine):
    cpu = machine["cpu"]
    libraries = ", ".join(f"{name} {version}" for name, version in machine["libraries"].items())
    return (
        f"{cpu.get('brand_raw', machine['machine'])}, {cpu.get('count', '?')} cores, "
        f"{machine['system']}. Python {machine['python_version']}, {libraries}."
    )


def _format_summary(cases):
    header = ["Workload", "Peers", "Cases", "Geometric mean", "Minimum", "Weakest case"]
    rows = [
        [
            summary.workload,
            ", ".join(summary.peers),
            str(len(summary.speedups)),
            f"{summary.mean:.3g}x",
            f"{min(summary.speedups.values()):.3g}x",
            summary.weakest_case,
        ]
        for summary in summarize_workloads(cases)
    ]
    return _format_table(header, rows, "Speedup: the fastest peer's time divided by treefast's.")


def _format_quality(cases):
    rows = []
    for group in bench_quality.MODELS:
        if ratios := evaluate_group(cases, group, bench_quality.ERROR_RATIO):
            model, worst = group.removeprefix("Quality: "), max(ratios, key=ratios.get)
            mean = geometric_mean(ratios.values())
            rows.append([model, str(len(ratios)), f"{mean:.3f}", f"{ratios[worst]:.3f}", worst])
    header = ["Model", "Datasets", "Geometric mean", "Maximum", "Worst dataset"]
    return _format_table(header, rows, "Held-out error divided by scikit-learn's. Lower is better.")


def _format_auto_boosting(cases):
    halves, rows = bench_auto_boosting.HALVES, []
    cases = [case for case in cases if case.group == bench_auto_boosting.GROUP]
    for label, datasets in (halves | {"all": bench_quality.DATASETS}).items():
        for library in "treefast", "chimeraboost", "LightGBM":
            ratios = [
                [
                    case.metrics[library][name] / case.metrics["CatBoost"][name]
                    for name in ("error", "seconds")
                ]
                for case in cases
                if case.name in datasets and {library, "CatBoost"} <= case.metrics.keys()
            ]
            if ratios:
                errors, times = zip(*ratios, strict=True)
                statistics = (f"{each(errors):.3f}" for each in (geometric_mean, median, max))
                speedup = f"{1 / geometric_mean(times):.3g}x"
                rows.append([f"{library}, {label}", str(len(errors)), *statistics, speedup])
    header = ["Library", "Datasets", "Geometric mean", "Median", "Maximum", "Speedup"]
    caption = "Held-out error divided by default CatBoost's, and the geometric mean fit speedup."
    return _format_table(header, rows, caption)


def _evaluate_targets(cases):
    """Yield a row of `TARGET_HEADER` for each target of each benchmark module."""
    for path in sorted(Path(__file__).parent.glob("bench_*.py")):
        for target in import_module(f"bench.{path.stem}").TARGETS:
            bound = f"≥ {target.minimum:g}" if target.maximum == inf else f"≤ {target.maximum:g}"
            if values := target.collect_values(cases):
                measured = target.aggregate(values)
                outcome = [f"{measured:.4g}", "met" if target.is_met_by(measured) else "missed"]
            else:
                outcome = ["-", "not run"]
            yield [target.description, str(len(values)), bound, *outcome]


def _format_missed_targets(cases):
    rows = list(_evaluate_targets(cases))
    outcomes = [row[-1] for row in rows]
    counts = ", ".join(f"{outcomes.count(name)} {name}" for name in ("met", "missed", "not run"))
    caption = f"Of {len(rows)} targets: {counts}."
    missed = [row[:-1] for row in rows if row[-1] == "missed"]
    return _format_table(TARGET_HEADER[:-1], missed, caption) or caption


def _format_weakest_cases(cases):
    comparisons = []
    for case in cases:
        peers = list(filter(case.compute_speedup, case.metrics.keys() - TREEFAST_VARIANTS))
        if peers and case.group not in QUALITY_GROUPS:
            speedup, peer = min((case.compute_speedup(peer), peer) for peer in peers)
            comparisons.append((speedup, case.group, case.name, peer))
    weakest = sorted(comparisons)[:WEAKEST_CASE_COUNT]
    rows = [[*labels, f"{speedup:.3g}x"] for speedup, *labels in weakest]
    caption = "The lowest speedups outside the quality benchmark. Below 1x, treefast is slower."
    return _format_table(["Group", "Case", "Fastest peer", "Speedup"], rows, caption)


def _format_cases(cases):
    recorded = dict.fromkeys(
        (name, implementation)
        for case in cases
        for implementation, metrics in case.metrics.items()
        for name in metrics
    )
    peers = [peer for name, peer in recorded if name == "seconds" and peer != "treefast"]
    metric_keys = [key for key in recorded if key[0] != "seconds"]
    header = ["Case", "treefast seconds", *peers, *(" ".join(key[::-1]) for key in metric_keys)]
    rows = [
        [
            case.name,
            _format_number(case.get_metric("seconds"), "{:#.3g}"),
            *(_format_number(case.compute_speedup(peer), "{:.2f}x") for peer in peers),
            *(_format_number(case.get_metric(*key), "{:.3f}") for key in metric_keys),
        ]
        for case in cases
    ]
    return _format_table(header, rows)


def _format_number(value, template):
    return "-" if value is None else template.format(value)


def _format_table(header, rows, caption=""):
    """Return a Markdown table padded for a terminal, or "" if `rows` is empty."""
    if not rows:
        return ""
    first, *rest = (max(map(len, column)) for column in zip(header, *rows, strict=True))
    separator = ["-" * first, *("-" * (width - 1) + ":" for width in rest)]
    table = "\n".join(
        "| " + " | ".join([label.ljust(first), *map(str.rjust, cells, rest, strict=True)]) + " |"
        for label, *cells in (header, separator, *rows)
    )
    return f"{caption}\n\n{table}" if caption else table


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "paths",
        nargs="*",
        type=Path,
        default=[results.LATEST_PATH],
        help="JSON result files; later files override earlier ones (default: the latest run)",
    )
    parser.add_argument(
        "--write", action="store_true", help=f"write benchmarks.md, {CSV_NAME} and speed.svg"
    )
    arguments = parser.parse_args()
    for path in arguments.paths:
        if not path.is_file() or path.stat().st_size == 0:
            parser.error(f"{path} is missing or empty. Run `python -m bench` first.")
    run = results.load_run(arguments.paths)
    if arguments.write:
        write_docs(run)
    else:
        print(render_full_report(run))


if __name__ == "__main__":
    main()
