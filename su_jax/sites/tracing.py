"""From a model to graphs of JAX's primitives, with its inner calls and scans laid flat."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Literal

from su_jax.pytree import Shape
from su_jax.sites.graph import Graph, Node

_CALLS = {"jit": "jaxpr", "checkpoint": "jaxpr", "remat2": "jaxpr", "closed_call": "call_jaxpr"}
_IDENTITIES = {"copy", "name", "sharding_constraint"}


class Tracer:
    """Traces one model at several sizes. Equal arithmetic on its weights is one node for all."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._weights: dict[Any, Node] = {}
        self.leaves = [
            Node("weight", aval=leaf, is_trained=True) for leaf in jax.tree.leaves(model)
        ]

    def graph(self, shape: Shape) -> Graph:
        image = Node("image", aval=jax.ShapeDtypeStruct((1, *shape), jnp.float32), varies=True)
        program, outputs = jax.make_jaxpr(_unrolled, return_shape=True)(self._model, image.aval)
        nodes = self._inline(program, [*self.leaves, image], "")
        return Graph(image, *jax.tree.unflatten(jax.tree.structure(outputs), nodes))

    def derived(self, function: Callable[..., Any], *inputs: Node) -> Node:
        """Add the one primitive that `function` is."""
        program = jax.make_jaxpr(function)(*(node.aval for node in inputs))
        return self._inline(program, inputs, inputs[0].scope)[0]

    def _inline(self, program: Any, arguments: Sequence[Node], outer: str) -> list[Node]:
        jaxpr = getattr(program, "jaxpr", program)
        constants = map(self._constant, jaxpr.constvars, getattr(program, "consts", ()))
        nodes = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *arguments], strict=True))

        def read(atom: Any) -> Node:
            if not isinstance(atom, Literal):
                return nodes[atom]
            value = atom.val
            literal = Node("literal", (), lambda: value, atom.aval, {"value": value})
            return self._weights.setdefault((repr(value), atom.aval), literal)

        for equation in jaxpr.eqns:
            name, inputs = equation.primitive.name, list(map(read, equation.invars))
            scope = ".".join(
                filter(None, [outer, *str(equation.source_info.name_stack).split("/")])
            )
            if name in _CALLS:
                outputs = self._inline(equation.params[_CALLS[name]], inputs, scope)
            else:
                outputs = inputs if name in _IDENTITIES else self._bound(equation, inputs, scope)
            nodes.update(zip(equation.outvars, outputs, strict=True))
        return list(map(read, jaxpr.outvars))

    def _constant(self, variable: Any, value: Any) -> Node:
        """An array that a function closes over."""
        node = Node("constant", (), lambda: value, variable.aval, is_trained=True)
        return self._weights.setdefault(id(value), node)

    def _bound(self, equation: Any, inputs: Sequence[Node], scope: str) -> list[Node]:
        primitive, params = equation.primitive, equation.params

        def compute(*values: Any, **changes: Any) -> Any:
            with equation.ctx.manager:
                return primitive.bind(*values, **primitive.get_bind_params({**params, **changes}))

        avals = [variable.aval for variable in equation.outvars]
        if len(avals) > 1:
            node = Node(primitive.name, tuple(inputs), compute, avals, params, scope)
            return [Node("item", (node,), itemgetter(i), aval) for i, aval in enumerate(avals)]
        single = (lambda *values: compute(*values)[0]) if primitive.multiple_results else compute
        node = Node(primitive.name, tuple(inputs), single, avals[0], params, scope)
        if not node.varies:
            with suppress(TypeError):  # a parameter that has no hash only costs a second copy
                node = self._weights.setdefault((primitive, *params.items(), *inputs), node)
        return [node]


def _unrolled(model: Any, images: Any) -> Any:
    # These write out each layer of a scan, and each softmax, which attention is found by.
    with jax.disable_jit(), jax.softmax_custom_jvp(False):
        return model.logits_and_features(images)
