import numpy as np

def shuffle(order: np.ndarray, seed: int) -> None: ...
def run_perceptron_epoch(
    inputs: np.ndarray,
    steps: np.ndarray,
    order: np.ndarray,
    batch_size: int,
    intercept_input: float,
    coef: np.ndarray,
    weighted_updates: np.ndarray,
    n_seen: float,
) -> tuple[int, float]: ...
def apply_momentum_step(
    values: np.ndarray,
    gradient: np.ndarray,
    velocity: np.ndarray,
    learning_rate: float,
    momentum: float,
    is_nesterov: bool,
) -> None: ...
def apply_adam_step(
    values: np.ndarray,
    gradient: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
    learning_rate: float,
    mean_decay: float,
    square_decay: float,
    square_gain: float,
    epsilon: float,
) -> None: ...
