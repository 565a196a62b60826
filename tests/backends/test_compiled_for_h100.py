"""What XLA makes of a small residual network for H100s, which need not be there."""

import jax
import pytest
from flax import nnx

import su_jax
from benchmarks.compiled import compile_for_h100
from su_jax.networks.layers import Conv, Dense, PortedNetwork, max_pool
from su_jax.networks.resnet import Bottleneck

pytestmark = [pytest.mark.h100, pytest.mark.slow]


class Small(PortedNetwork):
    def __init__(self):
        self.stem, self.head = Conv(3, 32, 3, stride=2), Dense(64, 10)
        self.blocks = nnx.List([Bottleneck(32, 16), Bottleneck(64, 16)])

    def forward(self, images, tap):
        x = max_pool(jax.nn.relu(self.stem(images)), 3, padding=1)
        for block in self.blocks:
            x = block(x)
        return self.head(tap("layer3", x).mean(axis=(1, 2)))


def compiled(method, **options):
    return compile_for_h100([Small()], method, images=4, side=64, **options)


def test_relus_and_their_masks_fuse_into_convolutions_and_no_pool_scatters():
    kernels = compiled(su_jax.METHODS["dtmi-su"]).kernels
    convolutions = [kernel for kernel in kernels if kernel.kind == "convolution"]
    assert round(sum(k.calls for k in convolutions if " maximum(" in k.text)) == 6
    assert round(sum(k.calls for k in convolutions if " multiply(" in k.text)) == 5
    scatters = [kernel for kernel in kernels if "scatter" in kernel.operation + kernel.name]
    assert all(kernel.traffic < 10_000 for kernel in scatters)  # the loss has one, over the logits


@pytest.mark.parametrize("method", ["s4st", "cfm"])
def test_eight_devices_never_talk_to_each_other(method):
    program = compiled(su_jax.METHODS[method], devices=8)
    assert "num_partitions=8" in program.text
    assert not [kernel.name for kernel in program.kernels if kernel.is_collective]
