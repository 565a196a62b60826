"""A method: the parts that one step is made of."""

import math
from typing import Self

from su_jax.errors import InputError
from su_jax.parts.base import Loss, Part, Pool, View, Warp
from su_jax.parts.copies import EnhancedMomentum
from su_jax.parts.losses import FeatureSimilarity, Logit
from su_jax.parts.update import Update


class Method(Part):
    """In each step the views apply in order, then the warp, the surrogates, losses and update."""

    views: tuple[View, ...] = ()
    warp: Warp | None = None
    loss: Loss = Logit()
    similarity: FeatureSimilarity | None = None
    lookahead: EnhancedMomentum | None = None
    update: Update = Update()

    def check(self) -> None:
        required = [
            *((view, View) for view in self.views),
            (self.loss, Loss),
            (self.update, Update),
        ]
        optional = [
            (self.warp, Warp),
            (self.similarity, FeatureSimilarity),
            (self.lookahead, EnhancedMomentum),
        ]
        for part, kind in [*required, *(pair for pair in optional if pair[0] is not None)]:
            if not isinstance(part, Part) or not isinstance(part, kind):
                raise InputError(f"{part!r} must be an instance of su_jax.parts.{kind.__name__}.")
            part.check()
        if self.similarity is not None and self.branches < 2:
            raise InputError("Feature similarity needs a second branch. Add LocalCrop to views.")

    @property
    def branches(self) -> int:
        """How many views go through a surrogate together."""
        return 1 + sum(view.extra_branches for view in self.views)

    @property
    def rounds(self) -> int:
        """How many sets of draws a step makes."""
        return self.lookahead.rounds if self.lookahead else 1

    @property
    def passes(self) -> int:
        """Forward and backward passes in a step, for one image and one surrogate."""
        return self.rounds * math.prod(view.copies for view in self.views) * self.branches

    @property
    def needs_pool(self) -> bool:
        return any(view.needs_pool for view in self.views)

    def with_pool(self, pool: Pool) -> Self:
        return self.replace(views=tuple(view.with_pool(pool) for view in self.views))
