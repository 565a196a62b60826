import json
import math
import shutil

import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio

import su_jax
from tests.runs.test_released import RELEASED, released

GREY = np.full((10, 20, 3), 100, np.uint8)


@pytest.mark.parametrize("level", [84, 116])
def test_a_uniform_change_has_its_textbook_quality(level):
    luminance = (2 * 100 * level + 2.55**2) / (100**2 + level**2 + 2.55**2)
    expected = (20 * math.log10(255 / 16), luminance, 16 / 255 * math.sqrt(600), 16 / 255)
    assert su_jax.image_quality(GREY, np.full_like(GREY, level)) == pytest.approx(expected)


def test_an_image_too_small_for_ssim_keeps_its_other_measures():
    found = su_jax.image_quality(GREY[:6], GREY[:6])
    assert found == pytest.approx((math.inf, math.nan, 0, 0), nan_ok=True)


@pytest.mark.parametrize("other", [GREY / 255, GREY[:9], GREY[None]])
def test_only_saved_pixels_are_measured(other):
    with pytest.raises(su_jax.InputError, match="two uint8"):
        su_jax.image_quality(GREY, other)


def test_a_run_stores_each_saved_images_quality_as_plain_json(tiny_zoo, nips, tmp_path):
    run = su_jax.run_attack(nips, tmp_path / "run", "resnet50", [], "ifgsm", steps=1, eval_at=[0])
    ids = list(run.inputs())
    expected = {i: su_jax.image_quality(run.image(i, "clean"), run.image(i)) for i in ids}
    shutil.rmtree(run.path / "clean")
    assert su_jax.run_quality(run) == expected
    assert {quality.linf for quality in expected.values()} == {2 / 255}
    assert set(su_jax.run_quality(run, 0).values()) == {(math.inf, 1, 0, 0)}
    assert json.loads(run.record_path(ids[0]).read_text())["quality"]["0"] == [None, 1, 0, 0]


@released
@pytest.mark.parametrize(("name", "count"), [("finished", 4), ("half-done", 2), ("imported", 4)])
def test_a_released_run_is_measured_from_its_images(name, count):
    run, found = su_jax.Run(RELEASED / name), su_jax.run_quality(RELEASED / name)
    assert len(found) == count
    for image_id, quality in found.items():
        clean, adversarial = run.image(image_id, "clean"), run.image(image_id)
        assert quality.psnr == pytest.approx(peak_signal_noise_ratio(clean, adversarial))
