"""The parts of `strong-v2` in the real loop, against the same rules written out."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import su_jax
from su_jax import parts
from su_jax.driver.draws import sample
from su_jax.networks.layers import Conv, Dense, PortedNetwork
from tests import tiny
from tests.reference import relative_error

IMAGE, TARGET = tiny.images(1, side=12) / np.float32(255), 3


class Mixed(PortedNetwork):
    """Four residual blocks, so one in each stage. The last one's ReLU is nearly dead."""

    def __init__(self, classes):
        self.stem, self.inner = Conv(3, 4, 3, stride=2), Conv(4, 4, 1)
        self.query, self.head = Dense(4, 4), Dense(4 * 16, classes)

    def forward(
        self, images, tap, relu=lambda x, *_: jax.nn.relu(x), gelu=jax.nn.gelu, weigh=jnp.asarray
    ):
        x = relu(self.stem(4 * images - 2), 0.64, 1)
        x += self.inner(relu(self.inner(x), 0.64, 0.87))
        x += self.inner(gelu(self.inner(x)))
        tokens = x.reshape(len(x), -1, 4)
        tokens += weigh(jax.nn.softmax(0.1 * self.query(tokens) @ tokens.mT)) @ tokens
        x = tokens.reshape(x.shape)
        x += self.inner(relu(self.inner(x) - jnp.array([0, 90, 90, 90]), 1.6, 0.87))
        return self.head(tiny.cell_means(x))


def passing(value, slope, x):
    return lax.stop_gradient(value) + lax.stop_gradient(slope) * (x - lax.stop_gradient(x))


def gradient_of(logits):
    return jax.jit(jax.grad(lambda x: -logits(x)[0, TARGET]))(IMAGE)


def start(model, **fields):
    return su_jax.init(model, IMAGE, [TARGET], su_jax.Method(**fields), precision="float32")


def test_each_kind_of_site_gets_its_own_rule():
    def relu(x, width, top):
        spread = jnp.minimum(x.std(), 4 * jax.nn.relu(x).mean())
        return passing(jax.nn.relu(x), top * jnp.clip((1 + x / (width * spread)) / 2, 0, 1), x)

    def gelu(x):
        return passing(y := jax.nn.gelu(x), 0.6, y)

    model = tiny.model(kind=Mixed)
    expected = gradient_of(
        lambda x: model.forward(x, None, relu, gelu, lambda w: passing(0.75 * w, 0.25, w))
    )
    state = start(model, backward=su_jax.METHODS["strong-v2"].backward)
    assert relative_error(su_jax.advance(state, 1).iterates.gradient, expected) < 1e-4
    assert relative_error(gradient_of(model), expected) > 0.1


def test_the_surrogate_sees_the_perturbation_at_a_random_strength():
    model, strengths = tiny.model(), []
    state = start(model, views=(parts.RandomStrength(),))
    for _ in range(4):
        strengths.append(strength := jax.jit(sample)(state).parts.views[0].item())
        seen = IMAGE + strength * state.delta
        expected = strength * jax.grad(lambda x: -model(x)[0, TARGET])(seen)
        state = su_jax.advance(state, 1)
        assert relative_error(state.iterates.gradient, expected) < 1e-4
    assert 0.6 <= min(strengths) < max(strengths) <= 1.25


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ((parts.AttentionGradient(), parts.DampedActivation()), "FirstMatch matches no site"),
        ((parts.RampedRelu(), parts.RandomPruning()), "only matches and apply"),
        ((parts.Logit(),), "only matches and apply"),
        ((parts.RampedRelu(decay=2),), "decay must be between"),
        (parts.RampedRelu(), "a tuple"),
    ],
)
def test_first_match_refuses_what_it_cannot_do(edits, message):
    with pytest.raises(su_jax.InputError, match=message):
        start(tiny.model(), backward=parts.FirstMatch(edits))
