import jax
import jax.numpy as jnp
import numpy as np
import pytest

from su_jax.parts import ObjectRendering
from su_jax.parts.objects import Scene

SIDE = 64
render = jax.jit(ObjectRendering().apply)
# Red is the position across the picture and green down it, both from 0 to 1.
RAMP = np.dstack([*np.meshgrid(*[(np.arange(SIDE) + 0.5) / SIDE] * 2), np.ones((SIDE, SIDE))])


def scene(solid, angles=(0, 0, 0), zoom_out=1.2, ambient=1.0, diffuse=0.0, light=(0, 0, 4)):
    numbers = ([0, 0, 0.5], angles, zoom_out, light, ambient, diffuse, np.zeros((SIDE, SIDE, 3)))
    return Scene(jnp.array(solid), *(jnp.array(number, jnp.float32) for number in numbers))


def test_the_book_seen_head_on_is_a_pinhole_projection():
    picture = np.asarray(render(scene(0), RAMP))
    x = (2 * RAMP[0, :, 0] - 1) * np.tan(np.radians(30)) * (1.3 * 1.2 - 0.08)
    on_picture, on_book = np.abs(x) < 0.56, np.abs(x) < 0.68
    row = picture[SIDE // 2]
    np.testing.assert_allclose(row[on_picture, 0], (x[on_picture] / 0.57 + 1) / 2, atol=2e-3)
    assert (row[on_book & (np.abs(x) > 0.58), 2] == 0.5).all()
    assert (row[~on_book] == 0).all()
    assert picture[20, 32, 1] < picture[40, 32, 1]  # upright


@pytest.mark.parametrize(("solid", "is_flat"), [(0, True), (1, False), (2, False)])
def test_only_the_book_is_a_flat_warp(solid, is_flat):
    picture = np.asarray(render(scene(solid, angles=(0.3, 0.4, 0.1)), RAMP), np.float64)
    inner = (picture[..., 2] > 0.99) & (np.abs(picture[..., :2] - 0.5) < 0.48).all(axis=-1)
    x, y, one = RAMP[inner].T
    u = picture[inner, 0]
    homography = np.stack([x, y, one, -u * x, -u * y], axis=1)
    residual = np.abs(homography @ np.linalg.lstsq(homography, u)[0] - u).max()
    assert (residual < 2e-3) == is_flat


def test_shading_is_ambient_plus_lambert():
    lit = render(scene(0, ambient=0.6, diffuse=0.3, light=(2, 0, 2.08)), np.ones_like(RAMP))
    assert lit[32, 32, 0] == pytest.approx(0.6 + 0.3 * 0.5**0.5, abs=2e-3)


@pytest.mark.parametrize("seed", range(4))
def test_the_gradient_matches_finite_differences(seed):
    generator = np.random.default_rng(seed)
    image = generator.uniform(0.2, 0.6, RAMP.shape).astype(np.float32)
    direction, weights = generator.uniform(-1, 1, (2, *RAMP.shape)).astype(np.float32)
    draw = ObjectRendering().sample(jax.random.key(seed), image.shape)
    gradient = jax.grad(lambda x: (render(draw, x) * weights).sum())(image)
    change = render(draw, image + 0.05 * direction) - render(draw, image - 0.05 * direction)
    assert float((gradient * direction).sum()) == pytest.approx(
        float((change * weights).sum()) / 0.1, rel=1e-3, abs=1e-3
    )
    assert (gradient != 0).mean() > 0.5
