import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rl_zoo.engine.linalg import blas, sparse
from rl_zoo.engine.linalg import matmul as products
from rl_zoo.engine.programs.program import call


def live_columns(a):
    live = np.zeros(a.shape[1] + 1, np.int64)
    call(products.find_live_columns, np.ascontiguousarray(a), np.zeros(a.shape[1], np.float32), live)()
    return live


@pytest.mark.parametrize("find_sgemm", [blas.sgemm_address, blas.portable_sgemm])
@given(st.tuples(*[st.integers(1, 70)] * 3), st.booleans(), st.booleans())
def test_matmul_with_either_blas(find_sgemm, sizes, transpose_a, transpose_b):
    rng = np.random.default_rng(0)
    a, b = rng.random(sizes[:2], np.float32), rng.random(sizes[1:], np.float32)
    out = np.full((sizes[0], sizes[2]), np.nan, np.float32)
    operands = (a.T.copy() if transpose_a else a, transpose_a, b.T.copy() if transpose_b else b, transpose_b)
    call(blas.blas_matmul, find_sgemm(), *operands, out)()
    np.testing.assert_allclose(out, a.astype(float) @ b, rtol=1e-5)


@settings(max_examples=300)
@given(st.tuples(*[st.integers(1, 70) | st.sampled_from([64, 128, 450])] * 3), *[st.booleans()] * 3)
def test_matmul_by_tiles(sizes, transpose_a, transpose_b, has_dead_columns):
    rng = np.random.default_rng(0)
    a, b = rng.random(sizes[:2], np.float32), rng.random(sizes[1:], np.float32)
    guarded = np.full((sizes[0] + 2, sizes[2]), np.nan, np.float32)
    given_a, live = a.T if transpose_a else a, products.ALL_LIVE
    if has_dead_columns:
        given_a[:, rng.random(given_a.shape[1]) < 0.5] = 0
        live = live_columns(given_a)
    call(
        products.matmul,
        0,
        given_a.copy(),
        transpose_a,
        b.T.copy() if transpose_b else b,
        transpose_b,
        guarded[1:-1],
        live,
    )()
    np.testing.assert_allclose(guarded[1:-1], a.astype(float) @ b, rtol=1e-5)
    assert np.isnan(guarded[[0, -1]]).all()


@pytest.mark.parametrize("by_blas", [False, True])
@given(st.tuples(*[st.integers(1, 40) | st.just(450)] * 3), st.sampled_from([0, -np.inf]))
def test_a_linear_layer_adds_its_bias_before_the_floor_and_keeps_nan(by_blas, sizes, floor):
    rng = np.random.default_rng(0)
    x, weights, bias = (rng.standard_normal(shape, np.float32) for shape in (sizes[:2], sizes[:0:-1], sizes[2]))
    x[0, 0], out = np.nan, np.empty((sizes[0], sizes[2]), np.float32)
    call(products.linear, blas.sgemm_address() * by_blas, x, weights, bias, np.float32(floor), out)()
    np.testing.assert_allclose(out, np.maximum(x.astype(float) @ weights.T + bias, floor), atol=2e-4)


@given(st.integers(1, 20), *[st.integers(64, 200)] * 2, st.sampled_from([0, -np.inf]), st.sampled_from([0, 0.03, 0.1]))
def test_a_layer_with_few_nonzero_inputs_skips_the_rest(n_rows, n_in, n_out, floor, density):
    rng = np.random.default_rng(0)
    x, weights, bias = (rng.standard_normal(shape, np.float32) for shape in ((n_rows, n_in), (n_out, n_in), n_out))
    guarded, floor = np.full((n_rows + 2, n_out), 7, np.float32), np.float32(floor)
    skipping = call(sparse.sparse_linear, x, weights, False, bias, floor, n_in, guarded[1:-1])
    skipping()
    assert (guarded == 7).all()
    x *= rng.permutation(x.size).reshape(x.shape) < density * x.size
    x[0, -1] = np.nan
    skipping()
    np.testing.assert_allclose(guarded[1:-1], np.maximum(x.astype(float) @ weights.T + bias, floor), atol=2e-5)
    assert (guarded[[0, -1]] == 7).all()
    call(products.matmul, 0, x, False, weights.T.copy(), False, guarded[1:-1], products.ALL_LIVE)()
    np.testing.assert_allclose(guarded[1:-1], x.astype(float) @ weights.T, atol=2e-5)
    assert (guarded[[0, -1]] == 7).all()
    left = np.ascontiguousarray(x.T)
    call(products.matmul, 0, left, True, weights.T.copy(), False, guarded[1:-1], live_columns(left))()
    np.testing.assert_allclose(guarded[1:-1], x.astype(float) @ weights.T, atol=2e-5)
