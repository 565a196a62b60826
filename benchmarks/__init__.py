"""Timing su_jax, alone and beside PyTorch."""

import os

# JAX would otherwise reserve most of a GPU's memory, and leave too little for PyTorch or a command.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# Huge pages spare PyTorch a page fault for every 4 KB of each new activation on a CPU.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
