"""Models whose defaults or storage changed after a release, unlike those in `models.py`."""

import numpy as np
import pandas as pd
from sklearn.feature_selection import SelectFromModel
from sklearn.pipeline import make_pipeline

import treefast as tf
from treefast import baselines

ROW = np.arange(120)
TEXT_X = pd.DataFrame(
    {
        "price": [f"{value / 4}" if value else "?" for value in ROW * 7 % 19],
        "day": [f"2022-03-{day + 1:02}" for day in ROW * 5 % 23],
        "mixed": pd.Series([[10, "10", 11, "x"][index] for index in ROW * 3 % 7 % 4], dtype=object),
        "code": [f"c{index}" for index in ROW * 11 % 41],
        "ratio": pd.Categorical.from_codes(ROW % 3, [0.1, 0.2, 0.3]),
    }
)
TEXT_Y = ROW * 7 % 19 % 3 + ROW * 5 % 23 % 2 + 4 * (ROW * 3 % 7 % 4 == 1) + ROW % 3 + ROW % 5 / 4
NUMERIC_X = np.c_[ROW * 7 % 19, ROW * 5 % 23, ROW * 3 % 7 % 4, ROW % 3].astype(float)
EARLY_STOPPING = {"n_iter_no_change": 3, "learning_rate": 1.0, "random_state": 0}

# An estimator, X and y.
RELEASE_CASES = {
    "text_tree": (tf.DecisionTreeRegressor(), TEXT_X, TEXT_Y),
    "text_forest": (tf.RandomForestClassifier(3, random_state=0), TEXT_X, TEXT_Y > 4),
    "many_classes_forest": (
        tf.RandomForestClassifier(2, min_samples_leaf=2, random_state=0),
        NUMERIC_X[:40],
        ROW[:40] % 20,
    ),
    "text_naive_bayes": (baselines.NaiveBayesClassifier(), TEXT_X, TEXT_Y > 4),
    "stopped_exact_booster": (tf.GradientBoostingRegressor(**EARLY_STOPPING), TEXT_X, TEXT_Y),
    "stopped_histogram_booster": (
        tf.HistGradientBoostingClassifier(early_stopping=True, **EARLY_STOPPING),
        TEXT_X,
        TEXT_Y > 4,
    ),
    "pipeline": (
        make_pipeline(
            SelectFromModel(tf.DecisionTreeRegressor(max_depth=3)),
            tf.RandomForestRegressor(3, max_depth=4, random_state=0),
        ),
        NUMERIC_X,
        TEXT_Y,
    ),
}
