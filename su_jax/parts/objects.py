"""ODI, object-based diverse input (Byun et al. 2022): the image, printed on a 3-D object.

Each pixel casts a ray at a solid that is given by a formula. Where it lands decides which texels
it shows and how brightly, so the gradient flows through the texture look-up alone.
"""

from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from su_jax.parts.base import Warp
from su_jax.parts.resampling import look_up

_FIELD_OF_VIEW = np.radians(60)
_LARGEST_ANGLE = np.radians(35)
_PROBES = 8
_BISECTIONS = 12


class Solid(NamedTuple):
    """The points with |z| <= Z ((1 - (x/X)^2) (1 - (y/Y)^2))^taper. The picture faces +z."""

    extent: Array  # X, Y and Z
    picture: Array  # half of the picture's width and height
    taper: Array
    distance: Array  # the camera's, before jitter


_SOLIDS = {
    "book": ((0.68, 0.79, 0.08), (0.57, 0.63), 0.0, 1.3),
    "pillow": ((1.0, 1.0, 0.58), (0.72, 0.72), 0.75, 1.7),
    "package": ((0.73, 0.97, 0.36), (0.49, 0.5), 1.0, 1.2),
}


class Scene(NamedTuple):
    solid: Array  # 0 is the book, 1 the pillow and 2 the package
    colour: Array  # of the rest of the solid
    angles: Array  # the camera's elevation, azimuth and roll
    zoom_out: Array
    light: Array
    ambient: Array
    diffuse: Array
    background: Array


class ObjectRendering(Warp):
    """Render the image on a book, a pillow or a package, under a random camera and light."""

    def sample(self, key: Array, shape: tuple[int, ...]) -> Scene:
        keys = iter(jax.random.split(key, len(Scene._fields)))

        def uniform(low: float, high: float, *shape: int) -> Array:
            return jax.random.uniform(next(keys), shape, jnp.float32, low, high)

        return Scene(
            solid=jax.random.randint(next(keys), (), 0, len(_SOLIDS)),
            colour=uniform(0.1, 0.7, 3),
            angles=uniform(-_LARGEST_ANGLE, _LARGEST_ANGLE, 3),
            zoom_out=uniform(0.8, 1.2),
            light=jnp.array([0, 0, 4]) + uniform(-2, 2, 3),
            ambient=uniform(0.6, 0.9),
            diffuse=uniform(0, 0.5),
            background=uniform(0, 1, *shape),
        )

    def apply(self, draw: Scene, image: Array) -> Array:
        columns = zip(*_SOLIDS.values(), strict=True)
        solid = Solid(*(jnp.array(column, jnp.float32)[draw.solid] for column in columns))
        eye, rays = _camera(draw.angles, solid.distance * draw.zoom_out, image.shape)
        hits, points = _cast(solid, eye, rays)

        normals = _unit(jax.grad(lambda at: _outside(solid, at).sum())(points))
        to_light = _unit(_vector(draw.light) - points)
        shade = draw.ambient + draw.diffuse * jnp.maximum(0, _dot(normals, to_light))

        across, up = points[:2] / _vector(solid.picture)
        on_picture = (jnp.abs(across) <= 1) & (jnp.abs(up) <= 1) & (points[2] > 0)
        texels = look_up(image, (1 - up) / 2, (1 + across) / 2)
        surface = jnp.where(on_picture[..., None], texels, draw.colour)
        return jnp.where(
            hits[..., None], jnp.clip(surface * shade[..., None], 0, 1), draw.background
        )


def _camera(angles: Array, distance: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Return the position of a camera that looks at the origin, and its [3, H, W] rays."""
    (sin_up, sin_around, sin_roll), (cos_up, cos_around, cos_roll) = (
        jnp.sin(angles),
        jnp.cos(angles),
    )
    back = jnp.stack([cos_up * sin_around, sin_up, cos_up * cos_around])
    level = jnp.stack([cos_around, jnp.zeros_like(cos_around), -sin_around])
    upright = jnp.cross(back, level)
    right, up = cos_roll * level + sin_roll * upright, cos_roll * upright - sin_roll * level
    down, across = (
        np.float32(np.tan(_FIELD_OF_VIEW / 2)) * ((2 * jnp.arange(side) + 1) / side - 1)
        for side in shape[:2]
    )
    rays = _vector(right) * across - _vector(up) * down[:, None] - _vector(back)
    return _vector(distance * back), rays


def _outside(solid: Solid, points: Array) -> Array:
    """Positive outside the solid, and not inside it."""
    x, y, z = jnp.abs(points)
    half_width, half_height, half_depth = solid.extent
    fullness = (1 - (x / half_width) ** 2) * (1 - (y / half_height) ** 2)
    surface = half_depth * jnp.exp(solid.taper * jnp.log(jnp.maximum(fullness, 1e-6)))
    return jnp.maximum(z - surface, jnp.maximum(x - half_width, y - half_height))


def _cast(solid: Solid, eye: Array, rays: Array) -> tuple[Array, Array]:
    """Return which rays hit the solid, and where they first do."""
    rays = jnp.where(jnp.abs(rays) < 1e-9, 1e-9, rays)
    walls = _vector(solid.extent) * jnp.sign(rays)
    enters = reduce(jnp.maximum, (-walls - eye) / rays)
    leaves = reduce(jnp.minimum, (walls - eye) / rays)

    def is_inside(depth: Array) -> Array:
        return _outside(solid, eye + depth * rays) <= 0

    def probe(index: Array, nearest: Array) -> Array:
        depth = enters + (leaves - enters) * (index + 0.5) / _PROBES
        return jnp.where(is_inside(depth), jnp.minimum(nearest, depth), nearest)

    # The probes could step over a thin rim, but no ray gets past the plane z = 0 within it.
    midplane = -eye[2] / rays[2]
    inside = lax.fori_loop(0, _PROBES, probe, jnp.where(is_inside(midplane), midplane, jnp.inf))
    hits = jnp.isfinite(inside)
    gap = jnp.where(hits, inside - enters, 0)

    def bisect(index: Array, depth: Array) -> Array:
        nearer = depth - gap * 0.5 ** (index + 1)
        return jnp.where(is_inside(nearer), nearer, depth)

    return hits, eye + lax.fori_loop(0, _BISECTIONS, bisect, jnp.where(hits, inside, 1)) * rays


def _vector(components: Array) -> Array:
    return components[:, None, None]


def _dot(first: Array, second: Array) -> Array:
    # Written out, because XLA does not fuse a reduction with its neighbours on a CPU.
    return reduce(jnp.add, first * second)


def _unit(vectors: Array) -> Array:
    return vectors * lax.rsqrt(_dot(vectors, vectors) + 1e-12)
