"""Where the left ventricle lies in each plane of several studies."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Final

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from monai_cmr_moco.core.labels import MYOCARDIUM, RIGHT_VENTRICLE
from monai_cmr_moco.core.section import Section

_VECTOR_BYTES: Final = 128  # a CPU reduces rows of any other length several times more slowly


class Bounds:
    """The N planes of S studies, on the device of their labels. The host waits for it equally often for any S.

    Attributes:
        sections: All of them, study by study.
        shape: (S, P), with room for the largest study.
        slots: Each plane's place in that shape, flattened.
        affines: (N, 4, 4), as by ``with_unit_normal``.
        labels: N times (frames, X, Y) uint8.
        firsts: (N, 2), the left ventricle's first pixel along each axis.
        lasts: (N, 2), its last, or -1 if there is none.
        sizes: (N, 2), of the images.
        short_axis: (N,), whether the plane is a short-axis slice.
        unknown_labels: (S, P), whether it holds a value that is no label. Such pixels count as background.
        most_views: The most long-axis views that any of the studies has.
    """

    def __init__(self, studies: Sequence[Sequence[Section]]) -> None:
        self.sections = sections = [section for study in studies for section in study]
        self.shape = (len(studies), max(map(len, studies)))
        self.slots = [n * self.shape[1] + plane for n, study in enumerate(studies) for plane in range(len(study))]
        self.most_views = max(sum(section.view != "sa" for section in study) for study in studies)
        device = working_device(sections[0].labels)
        self.affines = with_unit_normal(torch.stack([section.affine for section in sections]).to(device))

        alike = defaultdict(list)
        for position, section in enumerate(sections):
            alike[section.labels.shape, section.labels.dtype].append(position)
        labels: dict[int, Tensor] = {}
        found = []
        for positions in alike.values():
            given = torch.stack([sections[position].labels.to(device) for position in positions])
            known = given if given.dtype == torch.uint8 else given.byte().masked_fill(given != given.byte().long(), 255)
            labels.update(zip(positions, known.unbind(), strict=True))
            found.append(_extents(known))
        self.labels = [labels[position] for position in range(len(sections))]

        rows = {position: row for row, position in enumerate(labels)}
        facts = [(rows[n], self.slots[n], s.view == "sa", *s.labels.shape[1:]) for n, s in enumerate(sections)]
        table = torch.tensor(facts, device=device)
        self._places, self.short_axis, self.sizes = table[:, 1], table[:, 2].bool(), table[:, 3:]
        self.firsts, self.lasts, largest = torch.cat(found)[table[:, 0]].split(2, 1)
        self.unknown_labels = self.padded(largest[:, 0] > RIGHT_VENTRICLE)

    def padded(self, values: Tensor, padding: Tensor | None = None) -> Tensor:
        """``values`` (N, ...) as (S, P, ...), with zeros or the ``padding`` where a study has fewer planes."""
        if (count := self.shape[0] * self.shape[1]) > len(self.slots):
            filled = (values.new_zeros(()) if padding is None else padding).expand(count, *values.shape[1:])
            values = filled.index_put((self._places,), values)
        return values.unflatten(0, self.shape)

    def cropped(self, planes: Sequence[Tensor], windows: list[list[int]]) -> Tensor:
        """(S, P, frames, X, Y): N ``planes`` in their ``windows`` of first pixels and sizes, and zeros beyond."""
        shape = (max(2, *(window[axis] for window in windows)) for axis in (2, 3))
        pixels = planes[0].new_zeros(self.shape[0] * self.shape[1], len(planes[0]), *shape)
        for slot, plane, (left, top, width, height) in zip(self.slots, planes, windows, strict=True):
            if width:
                pixels[slot, :, :width, :height] = plane[:, left : left + width, top : top + height]
        return pixels.unflatten(0, self.shape)


def with_unit_normal(affines: Tensor) -> Tensor:
    """Copies of ``affines`` (..., 4, 4) whose inverses give a point's pixel and its distance in mm from the plane."""
    affines = affines.to(torch.float64, copy=True)
    affines[..., :3, 2] = normalize(torch.linalg.cross(affines[..., :3, 0], affines[..., :3, 1]), dim=-1)
    return affines


def working_device(tensor: Tensor) -> torch.device:
    """The ``tensor``'s device, or the CPU in place of Apple's MPS, which has no float64."""
    return torch.device("cpu") if tensor.device.type == "mps" else tensor.device


def _extents(labels: Tensor) -> Tensor:
    """(N, 5): the left ventricle's first and last pixels in ``labels`` (N, frames, X, Y), and the largest value."""
    # Background wraps round to 255, so that the least value in a row tells whether the left ventricle is there.
    wrapped = pad((labels - 1).amin(1), (0, -labels.shape[-1] % _VECTOR_BYTES), value=255)
    occupied = [(wrapped.amin(across) < MYOCARDIUM).byte() for across in (2, 1)]
    firsts = [line.argmax(1) for line in occupied]
    lasts = [(line * torch.arange(1, line.shape[1] + 1, device=line.device)).amax(1) - 1 for line in occupied]
    return torch.stack([*firsts, *lasts, labels.flatten(1).amax(1)], 1)
