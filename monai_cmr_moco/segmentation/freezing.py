"""A copy of the network that only infers, and does so as quickly as its device allows."""

from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from monai_cmr_moco.segmentation.network import ConvBlock


def fastest_dtype(device: torch.device) -> torch.dtype:
    """Half precision where the device has instructions for it."""
    if device.type == "cuda":
        return torch.float16
    return torch.bfloat16 if _uses_onednn(device) and torch.cpu._is_avx512_bf16_supported() else torch.float32


def freeze(network: nn.Module, device: torch.device, dtype: torch.dtype) -> nn.Module:
    """A copy that gives the same logits sooner: each normalisation is folded into its convolution."""
    network = deepcopy(network).eval().requires_grad_(False)
    blocks = {name: block for name, block in network.named_children() if isinstance(block, ConvBlock)}
    for block in blocks.values():
        if isinstance(block.norm, nn.BatchNorm2d):
            block.conv, block.norm = fuse_conv_bn_eval(block.conv, block.norm), nn.Identity()
    network.to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
    if _uses_onednn(device):
        for name, block in blocks.items():
            if block.conv.kernel_size != (1, 1):
                setattr(network, name, _PackedBlock(block.conv))
    return network


def _uses_onednn(device: torch.device) -> bool:
    is_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return device.type == "cpu" and is_x86 and torch.backends.mkldnn.is_available()


class _PackedBlock(nn.Module):
    """Convolution and ReLU through the operators that ``torch.compile`` emits, without its need for a compiler.

    ``Conv2d`` rearranges its weights on every call, which for a small window takes a fifth of the time.
    """

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self._form = conv.padding, conv.stride, conv.dilation, conv.groups
        self._weight = torch.ops.mkldnn._reorder_convolution_weight(
            conv.weight, *self._form, [1, conv.in_channels, 32, 32]
        )
        self._bias = conv.bias

    def forward(self, features: Tensor) -> Tensor:
        return torch.ops.mkldnn._convolution_pointwise(features, self._weight, self._bias, *self._form, "relu", [], "")
