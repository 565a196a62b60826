"""Users' own models on the CPU's layers, against the same models as they were written."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen
from jax import lax

import su_jax
from su_jax.driver.loop import loop
from tests import tiny
from tests.reference import relative_error

generator = np.random.default_rng(0)
SHAPE = (2, 21, 24, 3)


class Usual(linen.Module):
    @linen.compact
    def __call__(self, x):
        x = linen.max_pool(linen.Conv(32, (5, 5), 2)(x), (3, 3), (2, 2), "SAME")
        x = linen.tanh(linen.Conv(32, (3, 3), name="middle")(x))
        x = linen.jit(linen.Conv)(8, (2, 4), padding=((0, 1), (2, 0)))(x)
        return linen.Dense(5)(linen.Conv(8, (2, 2), 3)(x).mean(axis=(1, 2)))


def usual():
    variables = jax.jit(Usual().init)(jax.random.key(0), np.zeros(SHAPE, np.float32))
    return su_jax.wrap(Usual(), variables, features="middle")


def unusual():
    def apply(weights, images):
        channel_first, shared, depthwise = weights
        x = lax.conv(images.transpose(0, 3, 1, 2), channel_first, (2, 2), "SAME")
        x = linen.max_pool(x.transpose(0, 2, 3, 1), (2, 1), (1, 1))
        for kernel, strides, options in (
            (shared, (1, 1), {}),
            (shared, (1, 1), {"rhs_dilation": (2, 1)}),
            (shared * jnp.sin(images.sum()), (1, 1), {}),  # depends on the input
            (depthwise, (1, 1), {"feature_group_count": 4}),
            (shared, (2, 1), {}),
            (shared, (2, 2), {}),
        ):
            numbers = ("NHWC", "HWIO", "NHWC")
            x = lax.conv_general_dilated(
                x, kernel, strides, "SAME", dimension_numbers=numbers, **options
            )
        return x.mean(axis=(1, 2)), x

    shapes = (4, 3, 3, 2), (3, 3, 4, 4), (3, 3, 1, 4)
    return su_jax.wrap(apply, [generator.standard_normal(s, np.float32) / 6 for s in shapes])


@jax.jit
def outputs(model, images):
    logits, pull_back, features = jax.vjp(model.logits_and_features, images, has_aux=True)
    return logits, features["layer3"], pull_back(jnp.ones_like(logits))[0]


@pytest.mark.parametrize(
    ("build", "dtype", "swapped"),
    [(usual, "float32", 4), (usual, "bfloat16", 4), (unusual, "float32", 3)],
)
def test_the_outputs_and_the_gradient_stay_as_they_were(build, dtype, swapped):
    model = build()
    frozen = jax.jit(lambda model: model.frozen(dtype, "cpu", SHAPE))(model)
    assert len(frozen.convolutions) == swapped
    images = generator.random((2, 26, 23, 3), np.float32)  # not the shape that it was frozen for
    for ours, theirs in zip(outputs(frozen, images), outputs(model, images), strict=True):
        assert ours.shape == theirs.shape
        assert relative_error(ours, theirs) < (1e-4 if dtype == "float32" else 0.15)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="inspects a CPU program")
def test_no_backward_convolution_or_scatter_is_left_in_the_loop():
    state = su_jax.init(usual(), tiny.images(1), [1], "ifgsm")
    program = loop.lower(state, 1).compile().as_text()
    assert program.count(" convolution(") == program.count("b01f_01io->b01f") == 1
    assert "scatter(" not in program
