"""A pretend GPU, which counts the times that the host would wait for it and refuses tensors from elsewhere.

    with PretendGpu() as gpu:
        images = [image.to(gpu.device) for image in images]
        gpu.waits.clear()
        work(images)
    assert len(gpu.waits) <= 3, gpu.waits

Its tensors are ordinary CPU tensors whose storage is marked, and which report the device ``cpu:1``.
"""

import traceback

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_READS = {
    *("item", "tolist", "equal", "allclose", "is_nonzero", "nonzero", "argwhere", "masked_select", "bincount"),
    *("unique", "unique_consecutive", "__bool__", "__int__", "__float__", "__index__", "__contains__"),
    *("linalg_solve", "linalg_inv", "linalg_cholesky", "linalg_eigh", "linalg_svd", "linalg_pinv", "linalg_lstsq"),
}
_FROM_HOST_DATA = {"tensor", "as_tensor", "asarray", "new_tensor"}
_INDEXING = {"__getitem__", "__setitem__"}
_ACROSS_DEVICES = {"to", "cpu", "copy_", "type_as", "__set__", "_has_compatible_shallow_copy_type"}


class PretendGpu(TorchFunctionMode):
    """``waits`` lists each synchronisation, as the operation and the line that called it.

    Those are reads of values, results whose shape depends on values, and copies in either direction.
    """

    device = torch.device("cpu", 1)

    def __init__(self):
        super().__init__()
        self.waits = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        name = getattr(function, "__name__", "")
        tensors = list(_tensors([args, list(kwargs.values())]))
        on_gpu = any(map(_is_on_gpu, tensors))
        if function == Tensor.device.__get__:
            return self.device if on_gpu else function(*args)
        if on_gpu and name in ("numpy", "__array__"):
            raise TypeError("a tensor on the GPU cannot be a numpy array")
        strays = [tensor for tensor in tensors if tensor.dim() and not _is_on_gpu(tensor)]
        is_host_index = name in _INDEXING and _is_on_gpu(args[0])
        if on_gpu and strays and name not in _ACROSS_DEVICES and not is_host_index:
            raise RuntimeError(f"{name} got tensors on the CPU and on the GPU")

        result = function(*args, **kwargs)
        target = self._target(name, args, kwargs)
        to_gpu = on_gpu if target is None else target
        if name in ("to", "cpu", "type_as", "as_tensor", "asarray") and tensors and to_gpu != _is_on_gpu(tensors[0]):
            result = result.clone()
            self._wait(name)
        elif _waits(name, args, kwargs, on_gpu, to_gpu, strays):
            self._wait(name)
        if to_gpu and name not in ("copy_", "__get__"):
            for tensor in _tensors([result]):
                tensor.untyped_storage().is_on_gpu = True
        return result

    def _target(self, name, args, kwargs):
        """Whether the device that the call names is the GPU. None if it names none."""
        if name == "cpu":
            return False
        for value in (kwargs.get("device"), *(args[1:] if name in ("to", "type_as") else ())):
            if isinstance(value, Tensor):
                return _is_on_gpu(value)
            if isinstance(value, str | torch.device):
                return torch.device(value) == self.device
        return None

    def _wait(self, name):
        caller = next(
            frame
            for frame in reversed(traceback.extract_stack(limit=12))
            if frame.filename != __file__ and "torch" not in frame.filename.replace("\\", "/").split("/")
        )
        self.waits.append(f"{name} at {caller.filename}:{caller.lineno}")


def _waits(name, args, kwargs, on_gpu, to_gpu, strays):
    if name in _FROM_HOST_DATA:
        return to_gpu and not isinstance(args[name == "new_tensor"], Tensor)
    if not on_gpu:
        return False
    if name in _INDEXING:
        index = args[1] if isinstance(args[1], tuple) else (args[1],)
        is_masked = any(isinstance(each, Tensor) and each.dtype == torch.bool for each in index)
        fills = name == "__setitem__" and not isinstance(args[2], Tensor)
        return bool(strays) or any(isinstance(each, list | range) for each in index) or (is_masked and not fills)
    if name == "repeat_interleave":
        return "output_size" not in kwargs and len(list(_tensors([args, list(kwargs.values())]))) > 1
    return name in _READS or (name == "where" and len(args) == 1) or (name == "copy_" and bool(strays))


def _is_on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "is_on_gpu", False)


def _tensors(values):
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors(value)
