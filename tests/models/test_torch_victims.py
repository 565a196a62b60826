import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import su_jax
from su_jax.adapters import victims
from su_jax.loading.resolve import load_victim, resolve_victims
from su_jax.measures.scoring import Scorer
from su_jax.models.preprocess import IMAGENET
from tests import reference, tiny
from tests.reference import NIPS

pytestmark = pytest.mark.slow  # importing torch takes seconds

IMAGES = tiny.images(2, side=299)[:, :250] / np.float32(255)


def as_torchvision_would(module, mean, std, size=(224, 224)):
    import torch
    from torchvision.transforms import functional

    pixels = functional.resize(torch.tensor(IMAGES).permute(0, 3, 1, 2), list(size))
    return module.eval()(functional.normalize(pixels, mean, std)).detach()


@pytest.mark.torch
def test_a_timm_victim_sees_the_whole_image_normalised_once():
    import timm

    module = timm.create_model("resnet18.a1_in1k", pretrained=True)
    expected = as_torchvision_would(
        module, module.pretrained_cfg["mean"], module.pretrained_cfg["std"]
    )
    saved = as_torchvision_would(module, IMAGENET.mean, IMAGENET.std, IMAGES.shape[1:3])
    np.testing.assert_allclose(load_victim("timm:resnet18.a1_in1k")(IMAGES), saved, atol=2e-3)
    for victim in ("timm:resnet18.a1_in1k@224", su_jax.wrap(module, size=224)):
        np.testing.assert_allclose(load_victim(victim)(IMAGES), expected, atol=2e-3)


@pytest.mark.torch
@pytest.mark.reference
def test_a_timm_victim_scores_real_photographs(tmp_path):
    data = su_jax.Dataset(NIPS, limit=6)
    su_jax.evaluate_folder(NIPS / "images", data, tmp_path, "timm:resnet18.a1_in1k")
    assert su_jax.Results(tmp_path).rate("timm:resnet18.a1_in1k", only_correct=True).n >= 4


@pytest.mark.torch
def test_a_torchvision_victim_has_v1_weights(monkeypatch):
    import torchvision

    module, asked = torchvision.models.resnet50(), []
    monkeypatch.setattr(
        torchvision.models.WeightsEnum,
        "get_state_dict",
        lambda weights, **_: asked.append(weights.name) or module.state_dict(),
    )
    expected = as_torchvision_would(module, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    np.testing.assert_allclose(load_victim("torchvision:resnet50@224")(IMAGES), expected, atol=1e-2)
    assert asked == ["IMAGENET1K_V1"]
    with pytest.raises(su_jax.InputError, match="Cannot load torchvision:nonesuch"):
        load_victim("torchvision:nonesuch")


@pytest.mark.torch
def test_a_module_in_training_mode_is_refused_untouched():
    import torch

    module = torch.nn.Sequential(torch.nn.BatchNorm2d(3), torch.nn.Flatten())
    with pytest.raises(su_jax.InputError, match="training mode"):
        resolve_victims(module, (4, 4, 3))
    assert module[0].num_batches_tracked == 0


def test_without_the_extra_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(su_jax.InputError, match=r'pip install "\.\[torch\]"'):
        load_victim("timm:resnet18.a1_in1k")


@pytest.mark.torch
@pytest.mark.reference
def test_a_ported_network_and_its_source_are_one_network():
    ported, source, other = (
        Scorer(load_victim(given), 2, (64, 64, 3)).identity
        for given in (
            reference.pretrained("resnet50"),
            "timm:resnet50.tv_in1k@96",
            "timm:resnet18.a1_in1k",
        )
    )
    assert source.shares_network(ported)
    assert not other.shares_network(ported)
    assert (ported.preprocess, source.preprocess.size) == (IMAGENET, (96, 96))


@pytest.mark.torch
def test_data_parallel_keeps_its_networks_preprocessing():
    import torch
    import torchvision

    module = torchvision.models.squeezenet1_1().eval()
    expected = as_torchvision_would(module, IMAGENET.mean, IMAGENET.std, IMAGES.shape[1:3])
    (victim,) = resolve_victims(torch.nn.DataParallel(module), IMAGES.shape[1:])
    np.testing.assert_allclose(victim(IMAGES), expected, atol=1e-4)
    with pytest.raises(su_jax.InputError, match="normalisation is not known"):
        resolve_victims(torch.nn.Sequential(module).eval(), IMAGES.shape[1:])


@pytest.mark.torch
def test_a_vit_is_fed_the_size_that_it_was_built_with():
    import timm

    module = timm.create_model("vit_tiny_patch16_224", img_size=64, depth=1).eval()
    expected = as_torchvision_would(module, 0.5, 0.5, (64, 64))
    np.testing.assert_allclose(load_victim(module)(IMAGES), expected, atol=1e-3)


@pytest.mark.torch
def test_a_transformers_model_gets_its_processors_normalisation(tmp_path):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1, "image_size": 32}
    config = transformers.ViTConfig(
        **sizes, num_hidden_layers=1, num_labels=5, initializer_range=1.0
    )
    module = transformers.ViTForImageClassification(config).eval()
    with pytest.raises(su_jax.InputError, match="normalisation is not known"):
        resolve_victims(module, (32, 32, 3))
    module.save_pretrained(tmp_path)
    transformers.ViTImageProcessor(image_mean=[0.3] * 3, image_std=[0.2] * 3).save_pretrained(
        tmp_path
    )
    bare = SimpleNamespace(eval=lambda: lambda x: module(x).logits)
    expected = as_torchvision_would(bare, 0.3, 0.2, (32, 32))
    np.testing.assert_allclose(load_victim(f"hf:{tmp_path}")(IMAGES), expected, atol=1e-3)


@pytest.mark.torch
@pytest.mark.reference
def test_an_unknown_module_that_does_better_on_normalised_pixels_must_say_so(tmp_path):
    import timm
    import torch
    from torchvision.transforms import Normalize

    network = timm.create_model("resnet18.a1_in1k", pretrained=True)
    module = torch.nn.Sequential(*network.children()).eval()  # nothing shows that it is timm's
    data = su_jax.Dataset(NIPS, limit=4)
    with pytest.raises(su_jax.InputError, match=r"does better on normalised pixels \(4 of 4"):
        su_jax.evaluate_folder(NIPS / "images", data, tmp_path, module)
    whole = torch.nn.Sequential(Normalize(IMAGENET.mean, IMAGENET.std), module).eval()
    assert su_jax.evaluate_folder(NIPS / "images", data, tmp_path, whole).victims


@pytest.mark.torch
def test_a_torch_victim_keeps_its_own_batch_and_the_users_precision_setting(request):
    import torch

    matmul, seen = torch.backends.cuda.matmul, []
    if not hasattr(torch.backends, "fp32_precision"):
        pytest.skip("torch is older than 2.9")
    request.addfinalizer(partial(setattr, matmul, "fp32_precision", matmul.fp32_precision))
    matmul.fp32_precision = "tf32"
    module = torch.nn.Flatten().eval()
    module.register_forward_hook(lambda _, x, y: seen.append((len(y), matmul.fp32_precision)))
    assert len(load_victim(module)(np.zeros((40, 2, 2, 3), np.float32))) == 40
    assert seen == [(16, "ieee"), (16, "ieee"), (8, "ieee")]
    assert matmul.fp32_precision == "tf32"


@pytest.mark.torch
def test_a_torch_victim_goes_to_this_processs_gpu(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    third = SimpleNamespace(platform="gpu", local_hardware_id=2)
    monkeypatch.setattr(victims, "local_devices", lambda: [third])
    assert victims.torch_device() == "cuda:2"
