from typing import Any

import numpy as np

class TreeParams:
    min_leaf_rows: int
    missing: str
    def __init__(
        self,
        *,
        missing: str = "learn",
        max_depth: int | None = None,
        max_leaves: int | None = None,
        min_split_rows: int = 2,
        min_leaf_rows: int = 1,
        needs_gain: bool = False,
        monotonic_cst: np.ndarray | None = None,
        category_penalty: float = 0.0,
        excluded: np.ndarray | None = None,
        interactions: int | list[list[int]] | None = None,
    ) -> None: ...

class HistogramParams:
    is_newton: bool
    def __init__(
        self,
        *,
        is_newton: bool = False,
        feature_fraction: float = 1.0,
        has_random_thresholds: bool = False,
        l1: float = 0.0,
        l2: float = 0.0,
        min_split_gain: float = 0.0,
        min_leaf_hessian: float = 0.0,
        max_value: float = ...,
    ) -> None: ...

class ExactParams(TreeParams):
    max_features: int
    is_random: bool
    is_multiway: bool
    is_c45: bool
    def __init__(
        self,
        *,
        grouping: str = "subset",
        selection: str = "gain",
        is_random: bool = False,
        max_features: int | None = None,
        max_surrogates: int = 0,
        min_weight_fraction_leaf: float = 0.0,
        min_branch_weight: float = 0.0,
        min_impurity: float = 0.0,
        min_decrease: float = 0.0,
        min_score: float = 0.0,
        n_classes: int = 1,
        member_seed: int | None = None,
        n_combinations: int = 0,
        standard_terms: np.ndarray | None = None,
        is_serial: bool = False,
        **tree_params: Any,
    ) -> None: ...
    @property
    def may_use_keys(self) -> bool: ...
    @property
    def allows_estimates(self) -> bool: ...
    def get_max_leaves(self) -> int: ...
    def get_size_limits(self, n_features: int) -> tuple[int, int] | None: ...
