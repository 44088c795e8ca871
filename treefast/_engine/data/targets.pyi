import numpy as np

class Targets:
    n_rows: int
    n_outputs: int
    n_classes: int
    def __init__(
        self,
        impurity: str,
        y: np.ndarray,
        weights: np.ndarray | None,
        n_classes: int = 1,
        regularization: dict[str, float] | None = None,
    ) -> None: ...
