"""The devices that users name, and moving many tensors to one."""

from collections.abc import Sequence

import torch
from torch import Tensor

from monai_cmr_moco.core.errors import MocoError


def list_devices(name: str) -> list[torch.device]:
    """The devices that ``name`` stands for. ``cuda`` is all GPUs, and ``auto`` is those or else the CPU.

    This starts no CUDA context, and ``cpu`` does not touch CUDA at all.
    """
    if name == "cpu":
        return [torch.device(name)]
    kind, _, number = name.partition(":")
    if name != "auto" and not (kind == "cuda" and (number or "0").isdecimal()):
        raise MocoError(f"There is no device {name!r}; choose from auto, cpu, cuda, cuda:0, cuda:1 and so on.")
    indices = [index for index in range(torch.cuda.device_count()) if not number or index == int(number)]
    if not indices and name != "auto":
        raise MocoError(f"PyTorch finds no device {name!r} on this machine; use the device cpu.")
    return [torch.device("cuda", index) for index in indices] or [torch.device("cpu")]


def resolve_device(name: str) -> torch.device:
    """The one device for work in this process: of several GPUs, the current one."""
    first, *others = list_devices(name)
    return torch.device("cuda") if others else first


def transfer(tensors: Sequence[Tensor], device: torch.device | str) -> list[Tensor]:
    """``tensors`` of one type and device, on ``device``. They move as one, since each transfer waits for the GPU."""
    if not tensors or tensors[0].device == torch.device(device):
        return list(tensors)
    moved = torch.cat([tensor.flatten() for tensor in tensors]).to(device)
    parts = moved.split([tensor.numel() for tensor in tensors])
    return [part.view(tensor.shape) for part, tensor in zip(parts, tensors, strict=True)]
