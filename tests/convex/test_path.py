import numpy as np
import pytest
import schatten as st
from support.samples import NORMS, make_noisy_tensor
from verifier import verify_solution


@pytest.mark.parametrize("shape", [(24, 22, 20), (400, 6, 5)])
@pytest.mark.parametrize("missing_rate", [0, 0.3])
@pytest.mark.parametrize("norm", NORMS)
def test_every_point_of_the_default_path_is_certified(norm, missing_rate, shape):
    data = make_noisy_tensor(shape, missing_rate=missing_rate)
    solutions = list(st.path(data, norm, certificate=True))
    assert len(solutions) == 20
    assert not solutions[0].tensor.any()
    assert solutions[1].tensor.any()
    for solution in solutions:
        assert solution.converged
        verify_solution(solution, data, norm, solution.lam)


@pytest.mark.parametrize("norm", NORMS)
def test_path_takes_fewer_iterations_than_cold_starts(norm):
    data = make_noisy_tensor((24, 22, 20), missing_rate=0.5)
    warm = list(st.path(data, norm))
    assert sum(s.n_iter for s in warm) < sum(st.solve(data, norm, s.lam).n_iter for s in warm)


@pytest.mark.parametrize("missing_rate", [0, 0.3])
@pytest.mark.parametrize("norm", NORMS)
def test_path_sorts_lams_in_descending_order(norm, missing_rate):
    data = make_noisy_tensor(missing_rate=missing_rate)
    solutions = list(st.path(data, norm, [1, 0, 1e4, 3, 3, 1e-4], certificate=True))
    assert [s.lam for s in solutions] == [1e4, 3, 3, 1, 1e-4, 0]
    for solution in solutions:
        verify_solution(solution, data, norm, solution.lam)


def test_rejects_invalid_arguments_before_first_solve():
    with pytest.raises(ValueError, match=r"lams\[1\]=-1"):
        st.path(make_noisy_tensor(), "latent", [1, -1])
    with pytest.raises(ValueError, match="no observed entry"):
        st.path(np.full((3, 3), np.nan), "latent")
