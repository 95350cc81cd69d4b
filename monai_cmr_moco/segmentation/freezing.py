"""A copy of the network that only infers, and does so as quickly as its device allows."""

from copy import deepcopy

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from monai_cmr_moco.segmentation.network import ConvBlock


def fastest_dtype(device: torch.device) -> torch.dtype:
    """Single precision on any CPU, so that labels do not depend on which."""
    return torch.float16 if device.type == "cuda" else torch.float32


def freeze(network: nn.Module, device: torch.device, dtype: torch.dtype) -> nn.Module:
    """A copy that gives the same logits sooner: each normalisation is folded into its convolution."""
    network = deepcopy(network).eval().requires_grad_(False)
    blocks = {name: block for name, block in network.named_children() if isinstance(block, ConvBlock)}
    for block in blocks.values():
        if isinstance(block.norm, nn.BatchNorm2d):
            block.conv, block.norm = fuse_conv_bn_eval(block.conv, block.norm), nn.Identity()
    network.to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network
