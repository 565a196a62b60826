"""Victims outside JAX: PyTorch modules, and plain functions of NumPy arrays."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from su_jax.adapters.outputs import logits_in
from su_jax.adapters.torch_sources import import_extra, library_of, load_torch, unwrapped
from su_jax.errors import InputError
from su_jax.hardware import local_devices
from su_jax.models.base import Classifier, HostVictim
from su_jax.models.preprocess import Preprocess
from su_jax.tensors import from_tensor

Victim = Classifier | HostVictim

_TORCH_BATCH = 16  # JAX leaves a quarter of a GPU's memory


class FunctionVictim(HostVictim):
    def __init__(
        self, function: Callable[[np.ndarray], Any], name: str, preprocess: Preprocess | None = None
    ) -> None:
        self.name, self.function, self.preprocess = name, function, preprocess or Preprocess()

    def __call__(self, images: np.ndarray) -> np.ndarray:
        return _on_host(self.name, self.function(np.array(self.preprocess(images))))


class TorchVictim(HostVictim):
    """Runs on the device that holds the module's weights."""

    is_normalisation_known = True  # if not, it gets pixels in [0, 1], and that is checked

    def __init__(self, module: Any, name: str, preprocess: Preprocess) -> None:
        self.name, self.module, self.preprocess = name, unwrapped(module), preprocess
        self._batch_size = _TORCH_BATCH

    def preprocessed(self, preprocess: Preprocess) -> "TorchVictim":
        return TorchVictim(self.module, self.name, preprocess)

    def tensors(self) -> Iterator[np.ndarray]:
        for tensor in self.module.state_dict().values():
            yield tensor.detach().float().cpu().numpy()

    def digest(self) -> str:
        """Hash the weights and the preprocessing. Runs store this: never change how."""
        digest = hashlib.sha256(repr(self.preprocess).encode())
        for tensor in self.tensors():
            digest.update(tensor.tobytes())
        return digest.hexdigest()

    def __call__(self, images: np.ndarray) -> np.ndarray:
        torch = import_extra("torch")
        # Checked first, because a call in training mode would alter the batch statistics.
        if any(module.training for module in self.module.modules()):
            raise InputError(f"{self.name} is in training mode. Call model.eval() first.")
        try:
            batches = np.split(images, range(self._batch_size, len(images), self._batch_size))
            with torch.inference_mode(), _exact_float32(torch):
                return np.concatenate([self._logits(torch, batch) for batch in batches])
        except torch.OutOfMemoryError:
            if self._batch_size == 1:
                raise InputError(
                    f"{self.name} does not fit in the memory that JAX leaves. "
                    "Set XLA_PYTHON_CLIENT_PREALLOCATE=false."
                ) from None
        self._batch_size //= 2
        return self(images)

    def _logits(self, torch: Any, images: np.ndarray) -> np.ndarray:
        inputs = torch.from_numpy(np.array(self.preprocess(images))).permute(0, 3, 1, 2)
        inputs = inputs.to(next(self.module.parameters(), inputs)).contiguous()
        return _on_host(self.name, self.module(inputs))

    def feeds_pixels_to_a_library_network(self, images: np.ndarray) -> bool:
        """Whether a network that expects normalised input gets none from the module around it."""
        found = []

        def note(_: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
            x: Any = next(iter((*arguments, *keywords.values())), None)
            if getattr(x, "ndim", None) == 4 and x.shape[1] == 3:
                found.append(bool(x.min() >= 0 and x.max() <= 1))

        with ExitStack() as hooks:
            for part in filter(library_of, self.module.modules()):
                hooks.enter_context(part.register_forward_pre_hook(note, with_kwargs=True))
            self(images)
        return bool(found) and found[0]


class Resized(HostVictim):
    """A victim that sees the saved images resized, as `NAME@SIDE` asks."""

    def __init__(self, victim: Victim, side: int) -> None:
        self.name, self.victim = f"{victim.name}@{side}", victim
        self.front = Preprocess().overridden(side, None, None)
        own = getattr(victim, "preprocess", Preprocess()).size
        if own not in (None, self.front.size):
            raise InputError(f"{victim.name} takes {own[0]} x {own[1]} pixels only, not @{side}.")

    def __call__(self, images: np.ndarray) -> np.ndarray:
        return np.asarray(self.victim(np.asarray(self.front(images))))


def load_torch_victim(name: str) -> TorchVictim:
    module, preprocess = load_torch(name)
    return TorchVictim(module.to(torch_device()), name, preprocess)


def torch_device() -> str:
    """The GPU that JAX was given, so that the processes of one host do not all take the first."""
    if not import_extra("torch").cuda.is_available():
        return "cpu"
    device = local_devices()[0]
    return f"cuda:{device.local_hardware_id}" if device.platform == "gpu" else "cuda"


@contextmanager
def _exact_float32(torch: Any) -> Iterator[None]:
    """Turn TF32 off for a while."""
    cuda, cudnn, mkldnn = torch.backends.cuda, torch.backends.cudnn, torch.backends.mkldnn
    with ExitStack() as undo:
        for switch in (cuda.matmul, cudnn.conv, mkldnn.matmul, mkldnn.conv):
            undo.callback(setattr, switch, "fp32_precision", switch.fp32_precision)
            switch.fp32_precision = "ieee"
        yield


def _on_host(name: str, output: Any) -> np.ndarray:
    logits = logits_in(output)
    if isinstance(logits, Mapping):
        raise InputError(f"{name} returns {', '.join(map(str, logits))}. Name one of them logits.")
    try:
        return np.asarray(from_tensor(logits), np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must return [N, classes] scores: {error}") from error
