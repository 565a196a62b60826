"""Targeted transfer attacks on image classifiers, in JAX."""

import lazy_loader

# The public names are listed in __init__.pyi. Loading them lazily keeps `su-jax --help` quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
