"""RDI, S4ST, Everywhere and the window, against calculations that share no code with them."""

import colorsys
from itertools import pairwise

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from su_jax import parts
from su_jax.parts import colour
from su_jax.parts.blocks import Zooms
from su_jax.parts.window import Window

IMAGE = np.random.default_rng(0).random((60, 90, 3), np.float32)
KEYS = jax.random.split(jax.random.key(0), 2000)


def many(sample):
    return jax.tree.map(np.asarray, jax.jit(jax.vmap(sample))(KEYS))


def nearest(image, height, width):
    rows = np.arange(height) * image.shape[0] // height
    return image[rows][:, np.arange(width) * image.shape[1] // width]


def pasted(image, corner, canvas):
    result = np.zeros((*canvas, 3), np.float32)
    result[corner[0] :, corner[1] :][: image.shape[0], : image.shape[1]] = image
    return result


def pillow_resize(image, height, width):
    planes = (Image.fromarray(image[..., channel]) for channel in range(3))
    return np.stack([plane.resize((width, height), Image.BILINEAR) for plane in planes], axis=-1)


def test_rdi_enlarges_pads_and_shrinks_back():
    warp = parts.ResizedDiverseInputs()
    draws = many(lambda key: warp.sample(key, (299, 299, 3)))
    assert (draws.size.min(), draws.size.max()) == (299, 339)
    assert (draws.size + draws.corner).max() == 339
    for key in KEYS[:5]:
        draw = warp.sample(key, IMAGE.shape)
        padded = pasted(nearest(IMAGE, *map(int, draw.size)), draw.corner, (68, 102))
        np.testing.assert_array_equal(warp.apply(draw, IMAGE), nearest(padded, 60, 90))


def test_s4st_draws_six_blocks_of_at_least_30_pixels():
    draws = many(lambda key: parts.BlockZoom().sample(key, (299, 299, 3)))
    lengths = np.diff(draws.cuts)
    assert {tuple(bands) for bands in (lengths > 0).sum(axis=2).tolist()} == {(2, 3), (3, 2)}
    assert lengths[lengths != 0].min() == 30
    assert (lengths.sum(axis=2) == 299).all()
    assert np.mean(draws.scales == 1) == pytest.approx(0.1, abs=0.01)
    assert (draws.scales.min(), draws.scales.max()) == pytest.approx((1 / 1.9, 1.9), abs=0.01)
    assert np.bincount(draws.change) / len(KEYS) == pytest.approx([0.2] * 5, abs=0.03)


@pytest.mark.parametrize("seed", range(4))
def test_s4st_zooms_each_block_as_pillow_does(seed):
    draw = parts.BlockZoom().sample(KEYS[seed], IMAGE.shape)._replace(change=0, amount=0.9)
    found = jax.jit(parts.BlockZoom().apply)(draw, IMAGE)
    draw, flipped = Zooms(*map(np.asarray, draw)), IMAGE[:, ::-1]
    for row, (top, bottom) in enumerate(pairwise(draw.cuts[0])):
        for column, (left, right) in enumerate(pairwise(draw.cuts[1])):
            block, scale = flipped[top:bottom, left:right], draw.scales[row, column]
            if not block.size:
                continue
            sides = np.array(block.shape[:2])
            inner = (sides * min(scale, 1 / scale)).astype(int)
            y, x = (draw.places[:, row, column] * (sides - inner + 1)).astype(int)
            if scale < 1:
                expected = pasted(pillow_resize(block, *inner), (y, x), sides)
            else:
                expected = pillow_resize(block[y : y + inner[0], x : x + inner[1]], *sides)
            np.testing.assert_allclose(found[top:bottom, left:right], expected, atol=2e-5)


def test_hue_turns_as_in_colorsys_and_grey_has_a_finite_gradient():
    pixels = np.concatenate([IMAGE[0], np.float32([[0, 0, 0], [0.5, 0.5, 0.5], [1, 1, 0]])])
    hsv = [colorsys.rgb_to_hsv(*pixel) for pixel in pixels.tolist()]
    expected = [colorsys.hsv_to_rgb((h - 0.3) % 1, s, v) for h, s, v in hsv]
    np.testing.assert_allclose(colour.turn_hue(pixels, -0.3), expected, atol=1e-5)
    assert np.isfinite(jax.grad(lambda x: colour.turn_hue(x, 0.3).sum())(pixels)).all()


@pytest.mark.torch
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("brighten", "brightness"), ("scale_contrast", "contrast"), ("saturate", "saturation")],
)
def test_colour_changes_match_torchvision(ours, theirs):
    import torch
    from torchvision.transforms import functional

    expected = getattr(functional, f"adjust_{theirs}")(torch.tensor(IMAGE).permute(2, 0, 1), 1.7)
    found = getattr(colour, ours)(IMAGE, 1.7)
    np.testing.assert_allclose(found, expected.permute(1, 2, 0), atol=1e-5)


def test_everywhere_keeps_the_whole_and_then_one_cell_at_a_time():
    view, image = parts.Everywhere(), IMAGE[:, :80]
    draws = many(lambda key: view.sample(key, parts.Example(np.zeros((299, 299, 3)), 0, 0, 0)))
    shrunk = draws.placement.size[draws.placement.size[:, 0] != 299]
    assert (shrunk.min(), shrunk.max()) == (270, 298)
    assert len(shrunk) / len(KEYS) == pytest.approx(0.7, abs=0.03)
    assert all(len(set(cells)) == 9 for cells in draws.cells.tolist())

    draw = view.replace(probability=1).sample(KEYS[0], parts.Example(image, 0, 0, 0))
    whole = pasted(nearest(image, *map(int, draw.placement.size)), draw.placement.corner, (60, 80))
    for copy in range(10):
        expected = whole
        if copy > 0:
            row, column = divmod(int(draw.cells[copy - 1]), 4)
            cell = np.s_[15 * row : 15 * row + 15, 20 * column : 20 * column + 20]
            expected = np.tile([0.485, 0.456, 0.406], (60, 80, 1))
            expected[cell] = whole[cell]
        base, delta = view.apply(draw, copy, parts.Branches(0.75 * image[None], image[None] / 4))
        np.testing.assert_allclose((base + delta)[0], expected, atol=1e-6)


@given(st.floats(0.3, 2), st.floats(-0.3, 0.3), st.floats(-1, 1), st.sampled_from([-1, 1]))
def test_a_window_is_scipys_affine_transform_on_black_or_reflected(side, offset, angle, mirror):
    draw = Window(np.float32([side, mirror * side]), np.float32([offset, 0.1]), np.float32(angle))
    found = jax.jit(parts.RandomWindow().apply)(draw, IMAGE)
    sides, counts = np.array([60, 90]), np.array([45, 67])
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    matrix = np.diag(sides) @ turn @ np.diag(draw.size / counts)
    shift = sides * (0.5 + draw.offset) - 0.5 - matrix @ (counts - 1) / 2

    def transformed(plane, **options):
        return ndimage.affine_transform(plane, matrix, shift, tuple(counts), **options)

    is_inside = transformed(np.ones(sides), order=0, mode="grid-constant")
    expected = is_inside * transformed(IMAGE[..., 1], order=1, mode="nearest")
    assert np.mean(np.abs(found[..., 1] - expected) < 1e-3) > 0.97  # pixels on the edge may differ
    reflected = jax.jit(parts.ReflectedWindow().apply)(draw, IMAGE)[..., 1]
    expected = transformed(IMAGE[..., 1], order=1, mode="reflect")
    np.testing.assert_allclose(reflected, expected, atol=1e-3)


def test_windows_span_their_range_and_half_are_mirrored():
    draws = many(lambda key: parts.RandomWindow().sample(key, (299, 299, 3)))
    sides = np.sqrt(np.abs(draws.size.prod(axis=1)))
    assert np.percentile(sides, [0, 50, 100]) == pytest.approx([0.55, 0.83, 1.25], abs=0.02)
    assert np.degrees(np.abs(draws.angle).max()) == pytest.approx(12, abs=0.1)
    assert np.mean(draws.size[:, 1] < 0) == pytest.approx(0.5, abs=0.04)
