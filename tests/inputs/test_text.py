"""Numbers and dates as text give the model that the typed values give."""

import numpy as np
import pandas as pd

from tests.inputs.assertions import assert_fit_rejected, assert_identical, assert_same_outputs

RANDOM = np.random.default_rng(0)
TYPED = pd.DataFrame(
    {
        "price": np.where(np.arange(120) % 17, RANDOM.normal(size=120), np.nan),
        "day": pd.date_range("2022-03-01", periods=120),
        "region": RANDOM.choice(["NA", "EU"], 120),
    }
)
TEXT = TYPED.astype(str).fillna("?")
Y = ((TYPED["price"] > 0).astype(int) + (TYPED.index > 40)).to_numpy()


def test_text_gives_the_model_of_typed_values(estimator_case):
    expected = estimator_case().fit(TYPED[:80], Y[:80])
    model = estimator_case().fit(TEXT[:80], Y[:80])
    assert model.is_categorical_.tolist() == [False, False, True]
    assert_identical(model, expected, TEXT, TYPED)
    assert_same_outputs(expected, TEXT.iloc[100].to_dict(), TYPED[100:101])


def test_an_invalid_word_is_rejected(estimator_case):
    assert_fit_rejected(estimator_case(), (TEXT.replace("?", "unknown"), Y), "'price'.*'unknown'")
