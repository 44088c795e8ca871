"""Draws the README's chart of speedups."""

import matplotlib
from matplotlib.figure import Figure

TICKS = [1, 2, 5, 10, 20, 50, 100]


def draw_chart(summaries, path):
    """Draw a bar at each workload's mean speedup, and a marker at its minimum."""
    rows, means = range(len(summaries)), [each.mean for each in summaries]
    minima = [min(each.speedups.values()) for each in summaries]
    figure = Figure(figsize=(8.5, 1.2 + 0.42 * len(summaries)), layout="constrained")
    axes = figure.subplots()
    lengths = [mean - 1 for mean in means]
    bars = axes.barh(rows, lengths, 0.6, left=1, color="#7fb2e0", label="geometric mean")
    axes.plot(minima, rows, "D", color="#b5402a", markersize=5, label="minimum")
    labels = [f"{mean:.3g}x, minimum {low:.3g}x" for mean, low in zip(means, minima, strict=True)]
    axes.bar_label(bars, labels, padding=7)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log")
    axes.set_xticks(TICKS, [f"{tick}x" for tick in TICKS])
    axes.set_xlim(0.85 * min(*minima, 1), 8 * max(means))
    axes.minorticks_off()
    names = [f"{each.workload}\n({', '.join(each.peers)})" for each in summaries]
    axes.set_yticks(rows, names, fontsize=9)
    axes.set_ylim(len(summaries) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
    figure.suptitle("Speedup over the fastest library in parentheses", fontweight="bold")
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    # A fixed salt and no date make the file reproducible.
    with matplotlib.rc_context({"svg.hashsalt": "treefast", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
