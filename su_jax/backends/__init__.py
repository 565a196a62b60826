"""The forms that layers take on each kind of device."""

import numpy as np
from jax.typing import DTypeLike

from su_jax.backends.cpu import Cpu, CpuInt8
from su_jax.backends.gpu import Gpu
from su_jax.backends.xla import Backend, Window
from su_jax.errors import InputError

__all__ = ["Backend", "Window", "backend_for"]


def backend_for(platform: str, dtype: DTypeLike) -> Backend:
    if np.dtype(dtype) == np.int8:
        if platform != "cpu":
            raise InputError(f"int8 passes run on a CPU only, not on a {platform.upper()}.")
        return CpuInt8(np.dtype(np.float32))
    return {"cpu": Cpu, "gpu": Gpu}.get(platform, Backend)(np.dtype(dtype))
