"""The 8-bit layers, against NumPy's integers and against float32."""

import jax
import numpy as np
import pytest

import su_jax
from su_jax.backends import Window, backend_for, xla
from tests import tiny
from tests.backends.test_layers import arranged, output_and_gradient
from tests.reference import relative_error

generator = np.random.default_rng(0)
pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="int8 is for a CPU")


def test_a_dense_layer_sums_whole_numbers_with_a_scale_for_each_token_and_output():
    x = generator.standard_normal((2, 5, 16), np.float32) * 10.0 ** np.arange(-20, 5, 5)[:, None]
    x, kernel = x.astype(np.float32), generator.standard_normal((16, 6), np.float32)
    rows, columns = np.abs(x).max(-1, keepdims=True) / 127, np.abs(kernel).max(0) / 127
    sums = np.rint(x / rows).astype(int) @ np.rint(kernel / columns).astype(int)
    layer = backend_for("cpu", "int8").dense(kernel, is_one_row=False)
    np.testing.assert_allclose(layer(x), sums * rows * columns, rtol=1e-5)


@pytest.mark.parametrize(
    "window",
    [
        Window((1, 1)),
        Window((1, 1), (2, 2)),
        Window((3, 3)),
        Window((3, 3), (1, 1), ((1, 1), (1, 1))),
        Window((3, 3), (2, 2), ((0, 1), (0, 1))),
        Window((1, 7), (1, 1), ((0, 0), (3, 3))),
    ],
)
@pytest.mark.parametrize("channels", [5, 40, 1024])  # XLA has other code for few, and we for many
def test_a_convolution_is_near_float32s_whatever_else_is_in_the_batch(window, channels):
    kernel = generator.standard_normal((*window.size, channels, channels + 1), np.float32)
    x = generator.standard_normal((3, 9, 12, channels), np.float32)
    x *= np.float32([1e-12, 1e6, 0])[:, None, None, None]
    y, gradient = output_and_gradient(arranged("cpu", "int8", kernel, window, x), x)
    exact_y, exact_gradient = output_and_gradient(xla.Convolution(kernel, window), x)
    for pair in ((y[0] * 1e12, exact_y[0] * 1e12), (y[1], exact_y[1]), (gradient, exact_gradient)):
        assert 1e-4 < relative_error(*pair) < 0.02
    assert not y[2].any()


def test_an_attack_follows_nearly_the_gradient_of_float32():
    def gradient(precision):
        arguments = tiny.model(kind=tiny.Hybrid), tiny.images(2), [1, 2], "ifgsm"
        return su_jax.advance(su_jax.init(*arguments, precision=precision), 1).iterates.gradient

    assert 1e-4 < relative_error(gradient("int8"), gradient("float32")) < 0.2


def test_other_devices_refuse_it():
    with pytest.raises(su_jax.InputError, match="CPU only"):
        su_jax.init(tiny.model(), tiny.images(1), [1], precision="int8", platform="gpu")
