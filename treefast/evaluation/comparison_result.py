"""The result of `compare`, with its text table and its plot."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from treefast.evaluation.formatting import format_interval, format_percent, format_table
from treefast.evaluation.intervals import ErrorInterval
from treefast.export.visualization.charts import get_or_create_axes
from treefast.export.visualization.colors import LINE_COLOR, MUTED_COLOR, PALETTE
from treefast.export.visualization.diagram import wrap_text

NOT_SIGNIFICANT = "no clear difference"
COLORS = {"better": PALETTE[0], "worse": PALETTE[1], NOT_SIGNIFICANT: MUTED_COLOR}
MAX_LISTED_NAMES = 4


class Pair(NamedTuple):
    """The test of two models. `difference` is the error of `first` minus that of `second`.

    `p_value` has Holm's correction. `raw_p_value`, and the interval from `low` to `high`, do not.

    Examples
    --------
    >>> from treefast.evaluation import compare, error_interval
    >>> pair = compare({"a": error_interval(5, 10), "b": error_interval(0, 50)}).pair("a", "b")
    >>> pair.difference, pair.is_significant
    (0.5, True)
    """

    first: Any
    second: Any
    difference: float
    low: float
    high: float
    p_value: float
    raw_p_value: float
    is_significant: bool


@dataclass(frozen=True, slots=True, repr=False, eq=False)
class Comparison:
    """Models' errors and the tests between them. It prints as a table with a verdict.

    Attributes
    ----------
    intervals : dict
        Each name's `ErrorInterval`.
    description : str
        The name of the significance test.
    pairs : list of Pair
        ``pandas.DataFrame(result.pairs)`` gives a frame.
    fold_errors : dict of arrays, or None without folds
    baseline, confidence : as passed to `compare`.

    Examples
    --------
    >>> from treefast.evaluation import compare, error_interval
    >>> compare({"old": error_interval(60, 200), "new": error_interval(30, 200)})
    Fisher's exact test on independent test sets
    model   error      95% interval   vs new        95% interval       p
    new    0.1500  0.1071 to 0.2061
    old    0.3000  0.2407 to 0.3668  +0.1500  +0.0684 to +0.2294  <0.001  worse
    new is better than old.
    """

    description: str
    intervals: dict[Any, ErrorInterval]
    pairs: list[Pair]
    baseline: Any
    confidence: float
    fold_errors: dict[Any, np.ndarray] | None

    @property
    def errors(self) -> dict[Any, float]:
        """Each name's error rate."""
        return {name: interval.error for name, interval in self.intervals.items()}

    @property
    def best(self) -> Any:
        """The name with the lowest error, whether or not its lead is significant."""
        return self._ranking[0]

    @property
    def verdict(self) -> str:
        """A summary of the significance tests, as text."""
        reference, pairs = self._reference, self._get_reference_pairs().values()
        better, worse, unclear = (
            _format_names([pair.first for pair in pairs if _get_outcome(pair) == outcome])
            for outcome in COLORS
        )
        sentences = [
            better and f"{reference} is worse than {better}.",
            worse and f"{reference} is better than {worse}.",
            unclear and f"The data cannot tell {reference} from {unclear}.",
        ]
        return " ".join(filter(None, sentences))

    def pair(self, first: Any, second: Any) -> Pair:
        """Return the test of two models, in this order."""
        for pair in self.pairs:
            if pair[:2] == (first, second):
                return pair
            if pair[:2] == (second, first):
                return Pair(first, second, 0 - pair.difference, -pair.high, -pair.low, *pair[5:])
        raise ValueError(
            f"{first!r} was not tested against {second!r}. The models are {list(self.intervals)}, "
            f"and the baseline is {self.baseline!r}."
        )

    def plot(self, *, ax: Any = None) -> Any:
        """Plot each model's difference from the baseline, or else the best, with its interval.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            By default, those of a new figure. They are returned.

        Examples
        --------
        >>> from matplotlib.figure import Figure
        >>> from treefast.evaluation import compare, error_interval
        >>> result = compare({"old": error_interval(60, 200), "new": error_interval(30, 200)})
        >>> [label.get_text() for label in result.plot(ax=Figure().subplots()).get_yticklabels()]
        ['new (0.1500)', 'old (0.3000)']
        """
        from treefast.export.visualization.text_metrics import get_literal_text_style

        names, errors, pairs = self._ranking, self.errors, self._get_reference_pairs()
        lines = [wrap_text(f"{name} ({errors[name]:.4f})", 36) for name in names]
        row_height = 0.18 + 0.17 * max(map(len, lines))
        ax = get_or_create_axes(ax, height=min(1.3 + row_height * len(names), 100))
        ax.axvline(0, color=LINE_COLOR, linewidth=1, zorder=0)
        ax.plot(0, names.index(self._reference), "D", color=MUTED_COLOR)
        for outcome, color in COLORS.items():
            if matching := [pair for pair in pairs.values() if _get_outcome(pair) == outcome]:
                indices = [names.index(pair.first) for pair in matching]
                differences, lows, highs = np.transpose([pair[2:5] for pair in matching])
                ax.hlines(indices, lows, highs, color=color)
                ax.plot(differences, indices, "o", color=color, label=outcome)
        ticks = list(map("\n".join, lines))
        ax.set_yticks(range(len(names)), ticks, **get_literal_text_style(ticks))
        ax.set_ylim(len(names) - 0.5, -0.5)
        confidence = format_percent(self.confidence)
        axis_label = f"error minus that of {self._reference}, with {confidence} interval"
        ax.set_xlabel("\n".join(wrap_text(axis_label, 56)), **get_literal_text_style([axis_label]))
        ax.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 1), ncols=len(COLORS))
        return ax

    def __repr__(self) -> str:
        heading, pairs = f"{format_percent(self.confidence)} interval", self._get_reference_pairs()
        rows = [["model", "error", heading, f"vs {self._reference}", heading, "p", ""]]
        for name in self._ranking:
            interval, test_columns = self.intervals[name], [""] * 4
            if pair := pairs.get(name):
                p_value = f"{pair.p_value:.3f}" if pair.p_value >= 0.001 else "<0.001"
                limits = format_interval(pair.low, pair.high, "+")
                test_columns = [f"{pair.difference:+.4f}", limits, p_value, _get_outcome(pair)]
            error = f"{interval.error:.4f}"
            rows.append([str(name), error, format_interval(*interval), *test_columns])
        n_pairs = len(self.pairs)
        correction = f"; p has Holm's correction for {n_pairs:,} pairs" * (n_pairs > 1)
        return f"{self.description}{correction}\n{format_table(rows, '<>>>>><')}\n{self.verdict}"

    @property
    def _ranking(self) -> list[Any]:
        return sorted(self.intervals, key=lambda name: self.intervals[name].error)

    @property
    def _reference(self) -> Any:
        return self.best if self.baseline is None else self.baseline

    def _get_reference_pairs(self) -> dict[Any, Pair]:
        reference = self._reference
        return {name: self.pair(name, reference) for name in self._ranking if name != reference}


def _get_outcome(pair: Pair) -> str:
    if not pair.is_significant:
        return NOT_SIGNIFICANT
    return "better" if pair.difference < 0 else "worse"


def _format_names(names: list[Any]) -> str:
    words = list(map(str, names))
    if len(words) > MAX_LISTED_NAMES:
        words[MAX_LISTED_NAMES - 1 :] = [f"{len(words) - MAX_LISTED_NAMES + 1} others"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
