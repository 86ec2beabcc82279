"""A `Thresholder` meets its tolerance, whatever its previous inputs were."""

import numpy as np
import pytest
import schatten as st

SHAPE = (300, 400)
THRESHOLD = 1.0
LEADING_VALUES = [20.0, 15.0, 10.0]
TOLERANCES = {np.float64: 1e-6, np.float32: 1e-5}

pytestmark = pytest.mark.parametrize("dtype", list(TOLERANCES))


def create_singular_vectors(is_localized=False):
    """Return orthonormal U and V. If `is_localized`, their last columns have two nonzeros."""
    rng = np.random.default_rng(0)
    factors = []
    for length in SHAPE:
        matrix = rng.standard_normal((length, min(SHAPE)))
        if is_localized:
            matrix[-2:, 1:] = matrix[:-2, 0] = 0
        factors.append(np.roll(np.linalg.qr(matrix)[0], -1, axis=1))
    return factors


def create_values(leading_values, noise_level, new_values=()):
    """Return singular values in which `new_values` replace the smallest ones."""
    values = np.linspace(noise_level, 0, min(SHAPE))
    values[: len(leading_values)] = leading_values
    values[len(values) - len(new_values) :] = new_values
    return values


def check_call(thresholder, vectors, values, dtype, threshold=THRESHOLD):
    left, right = vectors
    result = thresholder(((left * values) @ right.T).astype(dtype), threshold)
    expected = (left * np.maximum(values - threshold, 0)) @ right.T
    assert np.linalg.norm(result - expected) <= TOLERANCES[dtype] * values.max()
    assert thresholder.rank == np.count_nonzero(values > threshold)


@pytest.mark.parametrize("route", ["auto", "truncated"])
@pytest.mark.parametrize("noise_level", [0.01, 0.6])
@pytest.mark.parametrize(
    ("leading_values", "new_values", "is_localized"),
    [
        pytest.param(LEADING_VALUES, [5.0], False, id="large"),
        pytest.param(LEADING_VALUES, [5.0], True, id="localized"),
        pytest.param(LEADING_VALUES, [1.001], False, id="near_threshold"),
        pytest.param(LEADING_VALUES, np.linspace(1.1, 4, 60), False, id="many"),
        pytest.param([], [5.0], False, id="after_rank_zero"),
    ],
)
def test_detects_values_orthogonal_to_previous_basis(
    leading_values, new_values, is_localized, noise_level, route, dtype
):
    vectors = create_singular_vectors(is_localized)
    thresholder = st.Thresholder(route=route, tol=TOLERANCES[dtype])
    for _ in range(2):
        check_call(thresholder, vectors, create_values(leading_values, noise_level), dtype)
    check_call(thresholder, vectors, create_values(leading_values, noise_level, new_values), dtype)


def test_converges_when_a_vector_rotates_towards_a_new_value_below_the_threshold(dtype):
    left, right = create_singular_vectors()
    thresholder = st.Thresholder(tol=TOLERANCES[dtype])
    check_call(thresholder, (left, right), create_values([1.5], 0.001), dtype)
    cosine, sine = np.cos(0.01), np.sin(0.01)
    left[:, [0, -1]] = left[:, [0, -1]] @ [[cosine, -sine], [sine, cosine]]
    check_call(thresholder, (left, right), create_values([1.5], 0.001, [0.95]), dtype)


@pytest.mark.parametrize("noise_level", [0, 0.01, 0.6])
def test_warm_call_on_a_similar_input_is_truncated(noise_level, dtype):
    vectors = create_singular_vectors()
    thresholder = st.Thresholder(tol=TOLERANCES[dtype])
    values = create_values(LEADING_VALUES, noise_level)
    check_call(thresholder, vectors, values, dtype)
    check_call(thresholder, vectors, 1.01 * values, dtype)
    assert thresholder.route == "truncated"


def test_warm_call_accepts_an_infinite_threshold(dtype):
    vectors, values = create_singular_vectors(), create_values(LEADING_VALUES, 0.6)
    thresholder = st.Thresholder(tol=TOLERANCES[dtype])
    for threshold in (THRESHOLD, np.inf, THRESHOLD):
        check_call(thresholder, vectors, values, dtype, threshold)


def test_truncated_svt_detects_a_value_just_above_a_flat_spectrum(dtype):
    left, right = create_singular_vectors()
    values = np.full(min(SHAPE), 0.99)
    values[-1] = 1.0005
    result = st.svt(((left * values) @ right.T).astype(dtype), THRESHOLD, route="truncated")
    expected = 0.0005 * np.outer(left[:, -1], right[:, -1])
    assert np.linalg.norm(result - expected) <= TOLERANCES[dtype]
