"""The SU authors' code, replayed through the real step with its own draws."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import su_jax
from su_jax.driver.draws import Draws, PartDraws
from su_jax.driver.loop import step
from su_jax.parts.diverse_inputs import Placement
from su_jax.parts.local import Box
from tests.reference import RECORDED, photograph, pretrained, relative_error

pytestmark = [pytest.mark.reference, pytest.mark.slow]

METHOD_OF_CASE = {
    "dtmi-ce-resnet50": "dtmi",
    "su-logit-resnet50": "dtmi-su",
    "su-ce-resnet50": "dtmi-su",
    "su-logit-resnet50-layer1": "dtmi-su",
    "su-ce-densenet121": "dtmi-su",
    "su-logit-vgg16": "dtmi-su",
    "su-logit-inception_v3": "dtmi-su",
    "su-si-logit-resnet50": "dtmi-si-su",
    "su-admix-logit-resnet50": "dtmi-admix-su",
    "su-ce-ensemble": "dtmi-su",
}


def recorded_draws(recorded, method):
    views = []
    if crop := recorded.get("crop"):
        size, corner = [crop["height"], crop["width"]], [crop["top"], crop["left"]]
        views.append(Box(np.array(size), np.array(corner)))
    if "admix_images" in recorded:
        views.append(np.stack([photograph(name) for name in recorded["admix_images"]]))
    views += [None] * (len(method.views) - len(views))
    warps = [
        Placement(np.array([di["size"]] * 2), np.array([di["top"], di["left"]]))
        for di in recorded["di"]
    ]
    parts = jax.tree.map(
        lambda draw: draw[None, None], PartDraws(tuple(views), tuple(warps), [[]] * len(warps))
    )
    return Draws(recorded["di"][0]["applied"], parts)


@jax.jit
def replay(state, draws):
    return step(state, draws).iterates


ONE_FOR_EACH_NETWORK = [
    "su-logit-resnet50",
    "su-ce-densenet121",
    "su-logit-vgg16",
    "su-logit-inception_v3",
]


@pytest.mark.parametrize(
    ("name", "platform"),
    [*((name, None) for name in METHOD_OF_CASE), *((name, "gpu") for name in ONE_FOR_EACH_NETWORK)],
)
def test_step_matches_the_authors_code(name, platform):
    case = json.loads((RECORDED / "cases.json").read_text())[name]
    expected = np.load(RECORDED / f"{name}.npz")
    method = su_jax.make_method(
        METHOD_OF_CASE[name],
        loss=case["loss"],
        similarity_weight=case["similarity_weight"],
        layer=case["layer"],
    )
    image = photograph(case["image"])[None]
    state = su_jax.init(
        [pretrained(surrogate) for surrogate in case["surrogates"]],
        image,
        [case["target"]],
        method,
        pool=image if method.awaiting_pool else None,
        precision="float32",
        platform=platform,
    )
    steps = case["steps"][:1] if platform else case["steps"]  # a GPU's layers crawl on a CPU
    for index, recorded in enumerate(steps):
        iterates = replay(state, recorded_draws(recorded, method))
        gradient = iterates.gradient[0] / recorded["gradient_mean_abs"]
        error = relative_error(gradient, expected["gradient"][index])
        agreement = np.mean(np.round(255 * iterates.delta[0]) == expected["delta"][index])
        print(f"{name} step {index + 1}: gradient error {error:.4f}, equal {agreement:.4%}")
        assert error < 0.05
        assert agreement >= 0.995
        delta = jnp.asarray(expected["delta"][index][None] / 255, jnp.float32)
        state = state.replace(iterates=iterates._replace(delta=delta))
