"""Digests of users' Python code, and of the values that it uses."""

import hashlib
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import partial
from numbers import Number
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import jax
import numpy as np

from su_jax.tensors import is_tensor

_PYTHON = f"python{sys.version_info.major}.{sys.version_info.minor}"
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def fingerprint(value: Any) -> str:
    """Digest a function, a class or an object, with whatever of the user's own it refers to.

    Comments, line numbers and file names do not count. A library's code counts by its name.
    """
    digest = hashlib.sha256()
    for token in _tokens(value, {}):
        digest.update(token.encode(errors="backslashreplace") + b"\0")
    return f"{_PYTHON}:{digest.hexdigest()[:32]}"


def ingredients(function: Any) -> dict[str, Any]:
    """What a callable is made of: its code, and each value that it holds or looks up."""
    if isinstance(function, partial):
        bound = {
            f"({key})": x for key, x in (*enumerate(function.args), *function.keywords.items())
        }
        return ingredients(function.func) | bound
    if isinstance(function, MethodType):
        return ingredients(function.__func__) | _attributes(function.__self__)
    if isinstance(function, FunctionType):
        return _function_ingredients(function)
    if hasattr(function, "__wrapped__"):  # as after jax.jit
        return ingredients(function.__wrapped__)
    return {"<code>": type(function), **_attributes(function)}


def _function_ingredients(function: FunctionType) -> dict[str, Any]:
    code = function.__code__
    found = {"<code>": code, "<defaults>": function.__defaults__, **(function.__kwdefaults__ or {})}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            found[name] = cell.cell_contents
    names = sorted(set(_names(code))) if _is_users(function.__module__) else []
    found |= {name: function.__globals__[name] for name in names if name in function.__globals__}
    for prefix, module in list(found.items()):
        if isinstance(module, ModuleType) and _is_users(module.__name__):
            found |= {f"{prefix}.{n}": vars(module)[n] for n in names if n in vars(module)}
    return found


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _attributes(instance: object) -> dict[str, Any]:
    return {f".{name}": value for name, value in getattr(instance, "__dict__", {}).items()}


def _is_users(module: str | None) -> bool:
    if (module or "").partition(".")[0] in ("su_jax", *sys.stdlib_module_names):
        return False
    return not (getattr(sys.modules.get(module or ""), "__file__", "") or "").startswith(_INSTALLED)


def _tokens(value: Any, seen: dict[int, Any]) -> Iterator[str]:
    if value is None or isinstance(value, Number | str | bytes | Enum | PurePath | np.generic):
        yield repr(value)
    elif isinstance(value, np.ndarray | jax.Array) or is_tensor(value):
        yield array_digest(value)
    elif isinstance(value, set | frozenset):
        yield from sorted(map(fingerprint, value))
    elif isinstance(value, tuple) or id(value) not in seen:
        seen[id(value)] = value  # held, so that no other object takes its id
        yield "("
        for piece in _pieces(value):
            yield from _tokens(piece, seen)
        yield ")"


def _pieces(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return value
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, value.co_consts
    if isinstance(value, ModuleType):
        return [value.__name__]
    if isinstance(value, property | staticmethod | classmethod):
        return [value.fget if isinstance(value, property) else value.__func__]
    if isinstance(value, type):
        return _class_pieces(value)
    if hasattr(type(value), "state_dict") and hasattr(value, "forward"):  # a PyTorch module
        return type(value), repr(value), value.state_dict()
    if not jax.tree_util.all_leaves([value]):
        return type(value), jax.tree.leaves(value), _attributes(value)
    if callable(value):
        name = getattr(value, "__name__", None)
        is_library = name and not _is_users(getattr(value, "__module__", None))
        is_made = "<locals>" in getattr(value, "__qualname__", "") or isinstance(value, MethodType)
        return [name] if is_library and not is_made else ingredients(value).items()
    return type(value), _attributes(value) if _is_users(type(value).__module__) else None


def _class_pieces(kind: type) -> list[Any]:
    if not _is_users(kind.__module__):
        return [kind.__name__]
    # Other special names are mostly what Python and dataclasses add to a class.
    members = [
        (name, member)
        for name, member in vars(kind).items()
        if name in ("__call__", "__post_init__") or not name.startswith(("__", "_abc"))
    ]
    return [members, kind.__bases__]


def array_digest(array: Any) -> str:
    if is_tensor(array):
        array = array.detach().float().cpu()
    elif jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
        array = jax.random.key_data(array)
    return hashlib.sha256(np.asarray(array).tobytes()).hexdigest()
