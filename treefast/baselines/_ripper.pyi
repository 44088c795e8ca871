from collections.abc import Sequence

import numpy as np

class FoilSearch:
    def __init__(
        self,
        ranks: np.ndarray,
        n_values: np.ndarray,
        is_nominal: np.ndarray,
        weights: np.ndarray,
        labels: np.ndarray,
        seed: int,
    ) -> None: ...
    def split_rows(self, rows: np.ndarray, fraction: float) -> tuple[np.ndarray, np.ndarray]: ...
    def select_rows(
        self, rows: np.ndarray, conditions: Sequence[tuple[int, int, int]]
    ) -> np.ndarray: ...
    def sum_weights(self, rows: np.ndarray) -> tuple[float, float]: ...
    def find_condition(
        self, rows: np.ndarray, min_weight: float
    ) -> tuple[int, int, int] | None: ...

def compute_threshold(low: float, high: float) -> float: ...
def compute_rule_bits(n_conditions: float, n_possible: float) -> float: ...
def compute_error_bits(
    negative: float, positive: float, covered_negative: float, covered_positive: float
) -> float: ...
def drop_rules[Rule](
    rules: list[Rule], weights: np.ndarray, labels: np.ndarray, negative: float, positive: float
) -> tuple[float, list[Rule]]: ...
