import numpy as np
import pytest
from schatten._model_selection.stacking import compute_stacking_weights


def test_independent_errors_get_inverse_variance_weights():
    np.testing.assert_allclose(
        compute_stacking_weights(np.diag([1.0, 2, 4])), [4 / 7, 2 / 7, 1 / 7]
    )


def test_weight_is_never_negative():
    assert compute_stacking_weights(np.array([[1, 1.9], [1.9, 4]])).tolist() == [1, 0]


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_identical_candidates_share_one_weight(scale):
    weights = compute_stacking_weights(scale * np.array([[1.0, 1, 0], [1, 1, 0], [0, 0, 1]]))
    assert (weights[:2].sum(), weights[2]) == pytest.approx((0.5, 0.5))
