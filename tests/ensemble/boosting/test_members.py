"""A histogram booster's trees are estimators too."""

from numpy.testing import assert_allclose

from tests.support.export_cases import make_mixed_frame
from treefast import HistGradientBoostingClassifier


def test_the_members_predictions_sum_to_the_raw_predictions():
    X, y = make_mixed_frame(0)
    model = HistGradientBoostingClassifier(max_iter=3, min_samples_leaf=5).fit(X, y)
    for output, members in enumerate(model.estimators_.T):
        steps = model.learning_rate * sum(member.predict(X) for member in members)
        assert_allclose(
            model.stages_.baseline[output] + steps, model.decision_function(X)[:, output]
        )
