import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from sort_jax.assignment import match

solve = jax.jit(match)


@pytest.mark.parametrize("shape", [(1, 1), (9, 14), (40, 33)])
@given(seed=st.integers(0, 2**31), shift=st.floats(0, 0.95), levels=st.sampled_from([2, 5, 10**6]))
def test_total_gain_equals_scipys(shape, seed, shift, levels):
    gains = (np.random.default_rng(seed).integers(0, levels + 1, shape) / levels - shift).astype(np.float32)
    column_of, row_of = map(np.asarray, solve(gains))
    rows = np.flatnonzero(column_of >= 0)
    best = np.maximum(gains, 0)[linear_sum_assignment(np.maximum(gains, 0), maximize=True)].sum()
    assert gains[rows, column_of[rows]].sum() == pytest.approx(best, abs=1e-4)
    assert (gains[rows, column_of[rows]] > 0).all()
    assert row_of[column_of[rows]].tolist() == rows.tolist()
    assert (row_of >= 0).sum() == len(rows)


def test_nan_is_never_matched_and_empty_sides_work():
    assert solve(np.full((1, 1), np.nan, np.float32))[0].tolist() == [-1]
    assert match(np.zeros((2, 0)))[0].tolist() == [-1, -1]
