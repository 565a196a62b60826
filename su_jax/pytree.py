"""A base class for frozen dataclasses that JAX can trace."""

import dataclasses
from typing import Any, Self, dataclass_transform

import jax

Shape = tuple[int, ...]


def static(**options: Any) -> Any:
    """Declare a field that shapes the compiled program, so that changing it recompiles."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static, dataclasses.field))
class Pytree:
    """Subclasses are frozen dataclasses whose fields are traced unless declared `static`."""

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True)(cls))

    def replace(self, **changes: Any) -> Self:
        """Return a copy with the named fields changed."""
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]
