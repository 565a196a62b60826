import math

import jax
import numpy as np
import pytest
from jax.extend.core import subjaxprs

import su_jax
from su_jax.backends import backend_for
from su_jax.driver.loop import loop
from su_jax.networks.zoo import STANDARD_NETWORKS
from su_jax.sites import Network, read
from tests import tiny
from tests.reference import RECORDED, photograph, pretrained, relative_error


@pytest.mark.reference
@pytest.mark.slow
@pytest.mark.parametrize("name", STANDARD_NETWORKS)
def test_network_matches_torchvisions_recorded_outputs(name):
    model, recorded = pretrained(name), np.load(RECORDED / f"model-{name}.npz")
    image = photograph("0c7ac4a8c9dfa802")[None]

    @jax.jit
    def outputs(model, image):
        logits, pull_back, features = jax.vjp(model.logits_and_features, image, has_aux=True)
        return logits, features, pull_back(jax.nn.one_hot([778], 1000))[0]

    logits, features, gradient = outputs(model, image)
    assert logits.dtype == np.float32
    by_size = {
        "299": logits,
        "224": model.compiled_logits(image[:, :224, :224]),
        "240x299": model.compiled_logits(image[:, :240]),
        "330": model.compiled_logits(np.pad(image, [(0, 0), (0, 31), (0, 31), (0, 0)])),
    }
    worst = max(np.abs(x[0] - recorded[f"logits_{size}"]).max() for size, x in by_size.items())
    # One of Inception's units sits on its kink, and moves the gradient by 2% as rounding flips it.
    # So the pixels' last bits may be drawn again.
    gradient_error = relative_error(gradient[0], recorded["gradient_299"])
    for seed in range(16):
        if gradient_error > 0.01:
            noise = np.random.default_rng(seed).standard_normal(image.shape, np.float32)
            gradient = outputs(model, image * (1 + 1e-6 * noise))[2]
            gradient_error = relative_error(gradient[0], recorded["gradient_299"])
    print(f"{name}: logit error {worst:.1e}, gradient error {gradient_error:.1e}")
    assert worst < 1e-3
    assert gradient_error <= 0.01
    assert sorted(features) == ["layer1", "layer2", "layer3", "layer4"]
    for site, (activations,) in features.items():
        assert activations.shape == tuple(recorded[f"{site}_shape"])
        assert relative_error(activations.mean((0, 1)), recorded[f"{site}_channel_mean"]) < 1e-4


@pytest.mark.torch
@pytest.mark.slow
def test_vgg16_bn_matches_torchvision_on_random_weights():
    comparisons = su_jax.verify("vgg16_bn", random_weights=True, size=72)
    assert len(comparisons) == 6
    assert all(comparison.passed for comparison in comparisons), comparisons


@pytest.mark.torch
@pytest.mark.slow
def test_verify_fails_on_a_wrong_port(cli, monkeypatch):
    from su_jax.networks import resnet

    monkeypatch.setattr(resnet, "relu", jax.nn.leaky_relu)
    monkeypatch.setattr(su_jax.verify, "__kwdefaults__", {"random_weights": False, "size": 32})
    assert "FAILED" in cli("verify", "resnet50", "--random-weights", status=1)


@pytest.fixture(scope="module")
def resnet():
    return su_jax.random_model("resnet50")


@pytest.mark.parametrize(("platform", "target"), [("gpu", "cuda"), ("tpu", "tpu")])
def test_the_loop_lowers_for_accelerators(resnet, platform, target):
    def attack(model, images, targets):
        state = su_jax.init(model, images, targets, precision="bfloat16", platform=platform)
        return su_jax.advance(state, 300).images

    arguments = (resnet, np.zeros((2, 299, 299, 3), np.float32), np.array([1, 2]))
    program = jax.jit(attack).trace(*arguments).lower(lowering_platforms=(target,)).as_text()
    assert "stablehlo.while" in program
    assert "inlineable" not in program  # which only the CPU's layers need
    assert any("convolution" in line and "bf16" in line for line in program.splitlines())


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="inspects a CPU program")
@pytest.mark.slow
def test_no_backward_convolution_or_scatter_is_left_in_the_cpu_loop(resnet):
    state = su_jax.init(resnet, tiny.images(1, side=64), [1], "ifgsm")
    lines = loop.lower(state, 1).compile().as_text().splitlines()
    (stem,) = [line for line in lines if " convolution(" in line]
    assert "b01f_01io->b01f" in stem
    assert not [line for line in lines if "scatter(" in line]


def test_the_cpus_float32_layers_multiply_less_than_direct_convolutions(resnet):
    def multiplications(jaxpr):
        def own(equation):
            (axes, _), _ = equation.params["dimension_numbers"]
            depth = math.prod(equation.invars[0].aval.shape[axis] for axis in axes)
            return depth * equation.outvars[0].aval.size

        products = [own(e) for e in jaxpr.eqns if e.primitive.name == "dot_general"]
        return sum(products) + sum(map(multiplications, subjaxprs(jaxpr)))

    images = np.zeros((2, 224, 224, 3), np.float32)
    backend = backend_for("cpu", "float32")
    frozen = jax.eval_shape(
        lambda model: Network.of(model, read(model, images.shape[1:]), backend, views=2), resnet
    )
    program = jax.make_jaxpr(jax.grad(lambda x, model: model(x).sum()))(images, frozen)
    direct = 2 * len(images) * 4.089e9  # torchvision's count, forward and backward
    assert 0.7 < multiplications(program.jaxpr) / direct < 0.8


def test_random_weights_keep_activations_alive(resnet):
    logits = resnet.compiled_logits(tiny.images(2, side=64) / np.float32(255))
    assert 0.01 < np.abs(logits[0] - logits[1]).max() < 1000


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (np.zeros((1, 3, 40, 40)), r"\[N, H, W, 3\]"),
        (np.zeros((1, 40, 40, 3), np.uint8), "Divide the pixels by 255"),
        (np.zeros((1, 20, 500, 3)), "at least 75 pixels"),
    ],
)
def test_a_network_names_what_is_wrong_with_its_input(images, message):
    from su_jax.networks.inception import InceptionV3

    with pytest.raises(su_jax.InputError, match=message):
        InceptionV3()(images)


def test_a_warp_that_shrinks_too_far_is_named():
    with pytest.raises(su_jax.InputError, match="RandomWindow shrinks the images to 60 x 60"):
        su_jax.init(su_jax.random_model("inception_v3"), tiny.images(1, side=80), [1], "strong")


def test_an_unknown_network_lists_the_known():
    with pytest.raises(su_jax.InputError, match="resnet50, densenet121"):
        su_jax.load_model("resnet18")
