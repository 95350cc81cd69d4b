"""Invertible zero-padding to the networks' input size."""

from collections.abc import Sequence

from monai.config import KeysCollection
from monai.transforms import Pad, Padd

from monai_cmr_moco.segmentation.canvas import CANVAS_SIZE, pad_widths
from monai_cmr_moco.segmentation.network import STRIDE


class ZeroPad(Pad):
    """Centres each plane of a (C, X, Y) or (C, X, Y, Z) image in zeros, to at least 224×224.

    A longer side is never cut: it grows to the next multiple that the network takes. No slices are added, also where
    ``Orientation`` has moved a single slice's axis of length 1 to the front.

    Args:
        size: The least length of each in-plane side.
        multiple: Each side becomes a multiple of this.
        lazy: Whether to defer the work, as MONAI's own pads can.

    Examples:
        >>> import torch
        >>> pad = ZeroPad()
        >>> padded = pad(torch.ones(1, 208, 250, 10))
        >>> tuple(padded.shape), tuple(pad.inverse(padded).shape)
        ((1, 224, 256, 10), (1, 208, 250, 10))
    """

    def __init__(self, size: int = CANVAS_SIZE, multiple: int = STRIDE, lazy: bool = False) -> None:
        super().__init__(lazy=lazy)
        self.size = size
        self.multiple = multiple

    def compute_pad_width(self, spatial_shape: Sequence[int]) -> tuple[tuple[int, int], ...]:  # type: ignore[override]
        shape = [int(length) for length in spatial_shape]
        if len(shape) not in (2, 3):
            raise ValueError(f"ZeroPad takes (C, X, Y) or (C, X, Y, Z), not {len(shape)} spatial dimensions.")
        across = shape.index(1) if len(shape) == 3 and shape.count(1) == 1 else 2
        widths = [(0, 0) if axis == across else pad_widths(n, self.size, self.multiple) for axis, n in enumerate(shape)]
        return ((0, 0), *widths)


class ZeroPadd(Padd):
    """The dictionary form of :class:`ZeroPad`.

    Examples:
        >>> import torch
        >>> tuple(ZeroPadd("sa")({"sa": torch.ones(1, 208, 210, 10)})["sa"].shape)
        (1, 224, 224, 10)
    """

    def __init__(
        self,
        keys: KeysCollection,
        size: int = CANVAS_SIZE,
        multiple: int = STRIDE,
        allow_missing_keys: bool = False,
        lazy: bool = False,
    ) -> None:
        super().__init__(keys, ZeroPad(size, multiple, lazy), allow_missing_keys=allow_missing_keys, lazy=lazy)
