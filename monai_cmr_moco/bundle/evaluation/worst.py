"""A sheet of the cases whose labels agree least."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from matplotlib.figure import Figure
from torch import Tensor

from monai_cmr_moco.bundle.evaluation.scores import within
from monai_cmr_moco.bundle.targets import Target
from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.core.staging import staged_file
from monai_cmr_moco.segmentation.window import Window

_COLUMNS = 4
_PANELS = 12
_COLOURS = {"reference": "#00d5ff", "compared": "#ff9d00"}


@dataclass(frozen=True)
class _Panel:
    score: float
    title: str
    reference: Section
    labels: Tensor


class WorstCases:
    """Keeps the slice that differs most, from each of the cases with the lowest scores."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._panels: list[_Panel] = []

    def add(self, name: str, score: float, reference: Sequence[Section], labels: Sequence[Tensor]) -> None:
        errors = [
            sum(int(((section.labels == value) ^ (found == value)).sum()) for value in self._target.values)
            for section, found in zip(reference, labels, strict=True)
        ]
        index = errors.index(max(errors))
        panel = _Panel(score, f"{name[-32:]}\nDice {score:.3f}; slice {index}", reference[index], labels[index])
        self._panels = sorted([*self._panels, panel], key=lambda panel: panel.score)[:_PANELS]

    def save(self, path: Path) -> None:
        rows = max(1, -(-len(self._panels) // _COLUMNS))
        figure = Figure(figsize=(3 * _COLUMNS, 3.3 * rows + 0.3), layout="constrained")
        figure.suptitle("The worst cases, each at its worst slice. Blue: the reference. Orange: the labels compared.")
        for place, panel in enumerate(self._panels, start=1):
            axes = figure.add_subplot(rows, _COLUMNS, place)
            axes.set_title(panel.title, fontsize=9, parse_math=False)
            axes.set_axis_off()
            both = torch.cat([panel.reference.labels, panel.labels])
            points, shape = both.any(0).nonzero().numpy(), both.shape
            box = (Window.around(points, 20, shape, step=1) if len(points) else Window.whole(shape)).slices
            down, across = geometry.pixel_spacing(panel.reference.affine.numpy())
            if panel.reference.image is not None:
                axes.imshow(panel.reference.image[0][box].numpy(), cmap="gray", aspect=down / across)
            for labels, colour in zip(both, _COLOURS.values(), strict=True):
                for values in self._target.contours.values():
                    if (mask := within(labels[box], values)).any():
                        axes.contour(mask.float().numpy(), [0.5], colors=colour, linewidths=0.9)
        with staged_file(path) as partial:
            figure.savefig(partial, dpi=100)
