"""Rename, transpose and fold a PyTorch state dict."""

import re
from collections.abc import Iterator, Mapping

import numpy as np

from checkpoints_tools.errors import CheckpointError, require_same_names
from checkpoints_tools.layouts import LAYOUTS, Layer

Tensors = Mapping[str, np.ndarray]

_NORM_TENSORS = ("weight", "bias", "running_mean", "running_var")
# Other spellings of torchvision's names.
_RENAMES = (
    (r"^((module|_orig_mod)\.)+", ""),  # DataParallel and torch.compile
    (r"(denselayer\d+\.(?:norm|conv))\.([12])\.", r"\1\2."),  # older DenseNet files
    (r"^pre_logits\.fc1\.", "classifier.0."),  # timm's VGG
    (r"^pre_logits\.fc2\.", "classifier.3."),
    (r"^head\.fc\.", "classifier.6."),
)
_TRAINING_ONLY = re.compile(r"\.num_batches_tracked$|^AuxLogits\.")


def port(architecture: str, state_dict: Tensors) -> dict[str, np.ndarray]:
    """Turn a state dict into float32 tensors with HWIO kernels and batch norm folded in."""
    layers = list(LAYOUTS[architecture]())
    tensors = with_torchvision_names(state_dict)
    require_same_names(architecture, [key for layer in layers for key in _keys(layer)], tensors)
    ported = {
        f"{layer.name}.{role}": np.ascontiguousarray(tensor, np.float32)
        for layer in layers
        for role, tensor in _port_layer(layer, tensors).items()
    }
    for name, tensor in ported.items():
        if not np.isfinite(tensor).all():
            raise CheckpointError(f"The weights of {architecture}'s {name} hold NaN or infinity.")
    return ported


def with_torchvision_names(state_dict: Tensors) -> dict[str, np.ndarray]:
    tensors = {}
    for key, tensor in state_dict.items():
        for pattern, replacement in _RENAMES:
            key = re.sub(pattern, replacement, key)
        if key in tensors:
            raise CheckpointError(f"The checkpoint holds {key} twice, under different names.")
        if not _TRAINING_ONLY.search(key):
            tensors[key] = tensor
    return tensors


def _keys(layer: Layer) -> Iterator[str]:
    if layer.linear:
        yield f"{layer.linear}.weight"
    if layer.has_bias:
        yield f"{layer.linear}.bias"
    if layer.norm:
        yield from (f"{layer.norm}.{tensor}" for tensor in _NORM_TENSORS)


def _port_layer(layer: Layer, tensors: Tensors) -> dict[str, np.ndarray]:
    if layer.linear is None:
        scale, shift = _norm_as_affine(layer, tensors)
        return {"scale": scale, "bias": shift}
    weight = tensors[f"{layer.linear}.weight"]
    if layer.name.startswith(("hidden", "head")):
        # A dense layer is a 1 x 1 convolution of its input, flattened channel-first.
        weight = weight.reshape(len(weight), -1, 1, 1)
    if weight.ndim != 4:
        raise CheckpointError(f"{layer.linear}.weight has shape {weight.shape}, not 4 axes.")
    kernel = weight.transpose(2, 3, 1, 0)
    bias = tensors[f"{layer.linear}.bias"] if layer.has_bias else np.zeros(len(weight))
    if layer.norm is None:
        return {"kernel": kernel, "bias": bias}
    scale, shift = _norm_as_affine(layer, tensors)
    if scale.shape != bias.shape:
        raise CheckpointError(f"{layer.norm} and {layer.linear} differ in their channels.")
    return {"kernel": kernel * scale, "bias": bias * scale + shift}


def _norm_as_affine(layer: Layer, tensors: Tensors) -> tuple[np.ndarray, np.ndarray]:
    weight, bias, mean, variance = (
        tensors[f"{layer.norm}.{tensor}"].astype(np.float64) for tensor in _NORM_TENSORS
    )
    scale = weight / np.sqrt(variance + layer.norm_epsilon)
    return scale, bias - mean * scale
