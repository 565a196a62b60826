"""Edits: parts that change what a surrogate computes at its sites, or their gradient."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import jax
from jax import Array, lax

from su_jax.errors import InputError
from su_jax.parts.base import Draw, Part
from su_jax.sites import Network, Site


class Visit(NamedTuple):
    """What an edit has for one site, in one pass of one image."""

    site: Site
    draw: Draw
    prepared: Any
    state: Any


class Edit(Part):
    """It acts at each site that it matches. Matching none is an error."""

    kinds: ClassVar[tuple[str, ...]] = ()
    needs_one_size: ClassVar[bool] = False  # if what it prepares or keeps has a site's shape

    @property
    def needs_norms(self) -> bool:
        """Whether it would act otherwise if the norms were folded into the kernels."""
        return False

    def matches(self, site: Site) -> bool:
        return site.kind in self.kinds

    def prepare(self, surrogate: Network, sites: Sequence[Site]) -> Sequence[Any]:
        """Return arrays for each site that all images share. It runs once for each surrogate."""
        return [None] * len(sites)

    def sample(self, key: Array, sites: Sequence[Site]) -> Sequence[Draw]:
        """Return each site's draw for one pass, which is by default a key of its own."""
        return list(jax.random.split(key, len(sites)))

    def first_state(self, site: Site) -> Any:
        """Return the float arrays that each image keeps at a site, from step to step."""
        return None

    def next_state(self, state: Any, gradient: Any) -> Any:
        """Return a site's state after a step, given the objective's gradient with respect to it."""
        return state

    def apply(self, visit: Visit, layer: Any, x: Array) -> Array:
        """Return what stands in for `layer(x)`. The input is that of a batch of one image."""
        raise NotImplementedError


class FirstMatch(Edit):
    """At each site, the first of `edits` that matches it. One match among them all is enough.

    So one recipe can have rules for ReLUs and for attention, and serve a surrogate with either.
    """

    edits: tuple[Edit, ...]

    def check(self) -> None:
        if not isinstance(self.edits, tuple | list):
            raise InputError("FirstMatch takes a tuple of edits, as in FirstMatch((one, other)).")
        hooks = "prepare", "sample", "first_state", "needs_norms"
        for edit in self.edits:
            if any(getattr(type(edit), name, None) is not getattr(Edit, name) for name in hooks):
                raise InputError(
                    f"FirstMatch takes edits that have only matches and apply, unlike {edit!r}."
                )
            edit.check()

    def matches(self, site: Site) -> bool:
        return any(edit.matches(site) for edit in self.edits)

    def apply(self, visit: Visit, layer: Any, x: Array) -> Array:
        return next(edit for edit in self.edits if edit.matches(visit.site)).apply(visit, layer, x)


@jax.custom_jvp
def with_gradient_of(value: Array, stand_in: Array) -> Array:
    """Return `value`, with the gradient that `stand_in` has."""
    return value


with_gradient_of.defjvp(lambda values, tangents: (values[0], tangents[1].astype(values[0].dtype)))


def with_slope(layer: Any, x: Array, slope: Array | float) -> Array:
    """Return what an activation does, with another derivative."""
    return with_gradient_of(layer(lax.stop_gradient(x)), lax.stop_gradient(slope) * x)
