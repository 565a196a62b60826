"""NI, VT, CFM, FTM, the soft gradient and the updates, against direct calculations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import su_jax
from su_jax import parts
from su_jax.driver.draws import sample
from su_jax.parts.budget import LInfinity
from su_jax.parts.update import smooth
from tests import tiny
from tests.reference import relative_error

POOL = tiny.images(3) / np.float32(255)
IMAGE, TARGET = POOL[0], 3
STEP = 2 / 255


def start(method, model=None, **options):
    return su_jax.init(
        model or tiny.model(), IMAGE[None], [TARGET], method, precision="float32", **options
    )


def next_draws(state):
    return jax.tree.map(lambda draw: draw[0], jax.jit(sample)(state).parts)


@jax.jit
def gradient_at(image):
    return jax.grad(lambda x: -tiny.model()(x[None])[0, TARGET])(image)


def test_ni_looks_one_step_along_the_momentum():
    state, momentum = start(su_jax.Method(lookahead=parts.Nesterov())), 0
    for _ in range(4):
        expected = gradient_at(IMAGE + state.delta[0] - STEP * momentum)
        smoothed = smooth(expected, 5)
        momentum += smoothed / np.abs(smoothed).mean()
        state = su_jax.advance(state, 1)
        assert relative_error(state.iterates.gradient[0], expected) < 1e-3


def test_the_raw_update_accumulates_gradients_as_they_are():
    transform = parts.RawUpdate(smoothing=1).transform()
    state, budget = transform.init(jnp.zeros(2)), LInfinity(0.1)
    # Normalised, these would add up to (0.8, -0.8).
    for gradient in ([9.0, 9], [-1.0, -8]):
        change, state = transform.update(jnp.array(gradient), state, budget=budget)
    np.testing.assert_allclose(change, [-STEP, -STEP])


def test_vt_adds_the_last_steps_difference_to_its_neighbours():
    state, variance = start(su_jax.Method(lookahead=parts.VarianceTuning())), 0
    for _ in range(3):
        point, noise = IMAGE + state.delta[0], next_draws(state).lookahead[1:]
        own, state = gradient_at(point), su_jax.advance(state, 1)
        assert relative_error(state.iterates.gradient[0], own + variance) < 1e-3
        variance = np.mean([gradient_at(point + 24 / 255 * n) for n in noise], axis=0) - own
    assert noise.shape == (5, *IMAGE.shape)
    assert (noise.min(), noise.max()) == pytest.approx((-1, 1), abs=0.01)


def by_hand(image, at_site=lambda site, h: h, relu=jax.nn.relu):
    """The tiny network's logits. Its first convolution is too wide to be a site."""
    net = tiny.model()
    hidden = at_site(0, net.second(relu(net.first(4 * image[None] - 2))))
    return at_site(1, net.head(tiny.cell_means(relu(hidden))))[0]


def clean_output(image, site):
    outputs = {}
    by_hand(image, outputs.setdefault)
    return outputs[site]


@pytest.mark.parametrize("tuned", [False, True], ids=["cfm", "ftm"])
def test_feature_mixup_matches_a_direct_calculation(tuned):
    state = start(su_jax.Method(mixup=parts.FeatureMixup(0.5, tuned=tuned)), pool=POOL)
    tensors, seen = [np.zeros_like(clean_output(IMAGE, site)) for site in range(2)], set()
    for _ in range(8):
        blends = jax.tree.map(lambda draw: draw[0], next_draws(state).edits[0][0])
        fires = [bool(blend.fired) for blend in blends]
        seen |= set(enumerate(fires))

        def target_logit(image, tensors, blends=blends):
            def at_site(site, h):
                factor = 0.01 * jnp.linalg.norm(h) / (jnp.linalg.norm(tensors[site]) + 1e-7)
                h += jax.lax.stop_gradient(factor) * tensors[site]
                weight = blends[site].weights * blends[site].fired
                return (1 - weight) * h + weight * clean_output(POOL[blends[site].partner], site)

            return by_hand(image, at_site)[TARGET]

        rise, rises = jax.grad(target_logit, (0, 1))(IMAGE + state.delta[0], tensors)
        state = su_jax.advance(state, 1)
        assert relative_error(state.iterates.gradient[0], -rise) < 1e-3
        for fired in np.flatnonzero(fires) if tuned else ():
            tensors[fired] = tensors[fired] - rises[fired]
            assert relative_error(state.iterates.edit_states[0][0][fired][0], tensors[fired]) < 1e-3
    assert len(seen) == 4


def test_ftm_adds_before_the_norm_and_is_refused_where_that_is_folded_away():
    net = tiny.model(kind=tiny.Hybrid)
    state = start(su_jax.Method(mixup=parts.FeatureMixup(1.0, 0.0, tuned=True)), net, pool=POOL)
    (sites,) = state.setup.surrogates[0].sites
    ones = jax.tree.map(jnp.ones_like, state.iterates.edit_states)
    state = su_jax.advance(state.replace(iterates=state.iterates._replace(edit_states=ones)), 1)

    def added(h):
        return h + jax.lax.stop_gradient(0.01 * jnp.sqrt(jnp.square(h).mean()))

    by_hand = nnx.clone(net)
    by_hand.inner.norm = nnx.Sequential(added, by_hand.inner.norm)
    by_hand.query, by_hand.head = (nnx.Sequential(x, added) for x in (by_hand.query, by_hand.head))
    expected = jax.jit(jax.grad(lambda x: -by_hand(x[None])[0, TARGET]))(IMAGE)
    assert len(sites) == 4
    assert relative_error(state.iterates.gradient[0], expected) < 1e-4

    folded = nnx.clone(net)
    folded.has_folded_norms = True
    with pytest.raises(su_jax.InputError, match="Convert it again"):
        start("ftm", folded, pool=POOL)


def test_resnets_sites_are_those_at_most_a_quarter_as_wide():
    model, images = su_jax.random_model("resnet50"), np.zeros((1, 299, 299, 3), np.float32)
    (surrogate,) = jax.eval_shape(
        lambda m: su_jax.init(m, images, [1], "cfm"), model
    ).setup.surrogates
    (sites,) = surrogate.sites
    # Of 53 convolutions, the stem, layer 1's ten and layer 2's first are 75 px or wider.
    assert len(sites) == 53 - 12 + 1
    assert sites[0].shape == (1, 38, 38, 128)


def test_the_soft_gradient_ramps_each_relus_slope_and_keeps_its_output():
    def soft_relu(x):
        slope = jax.lax.stop_gradient(jnp.clip(0.5 + x / (2 * 0.8 * jnp.abs(x).mean()), 0, 1))
        return slope * x + jax.lax.stop_gradient(jnp.maximum(x, 0) - slope * x)

    expected = jax.grad(lambda x: -jax.nn.log_softmax(by_hand(x, relu=soft_relu))[TARGET])(IMAGE)
    state = start(su_jax.Method(backward=parts.SoftGradient(0.8)), loss="ce")
    assert relative_error(su_jax.advance(state, 1).iterates.gradient[0], expected) < 1e-4


@pytest.mark.parametrize("method", ["ftm", "s4st", "strong-v2"])
@pytest.mark.slow
def test_an_images_result_does_not_depend_on_its_batch(method):
    arguments = (tiny.model(), POOL, [1, 2, 3], method)
    alone = su_jax.attack(*arguments, steps=6, precision="float32", batch_size=1).images
    together = su_jax.advance(su_jax.init(*arguments, precision="float32"), 6).images
    assert np.mean(alone == together) > 0.995


@pytest.mark.parametrize("levels", [16, 4])
def test_decaying_steps_keep_their_proportion_to_the_budget(levels):
    epsilon = levels / 255
    state = start(su_jax.Method(update=parts.DecayingUpdate()), epsilon=epsilon)
    for step in range(3):
        smoothed = smooth(gradient_at(IMAGE + state.delta[0]), 5)
        change = (
            epsilon * 10 / 16 / np.sqrt(1 + step / 5) * np.tanh(smoothed / abs(smoothed).mean())
        )
        expected = np.clip(IMAGE + np.clip(state.delta[0] - change, -epsilon, epsilon), 0, 1)
        state = su_jax.advance(state, 1)
        np.testing.assert_allclose(IMAGE + state.delta[0], expected, atol=1e-5)
