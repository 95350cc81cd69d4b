"""From a study's images to its labels."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path

import torch
from torch import Tensor, nn

from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.options import PRECISIONS, Precision
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.segmentation.predictor import Predictor, isolated_arithmetic
from monai_cmr_moco.segmentation.rounds import run, together
from monai_cmr_moco.segmentation.study import Known, label_study
from monai_cmr_moco.segmentation.weights import WEIGHTS_FILE, Task, file_hash, find_bundles, load_network


class Segmenter:
    """The networks, with all that comes before and after them. Weights are loaded when first needed, once per process.

    Args:
        bundles: A bundle that training wrote, or a folder of them. The shipped weights serve where there is none.
        device: Where the networks run.
        precision: Their arithmetic. ``auto`` is float32 on a CPU, so that labels do not depend on which, and float16
            on a GPU. The caller's autocast and TF32 settings have no effect.

    Examples:
        >>> from monai_cmr_moco.simulation import simulate_study
        >>> labels = Segmenter().segment(simulate_study(0).sections())
        >>> len(labels), labels[-1].unique().tolist()
        (13, [0, 1, 2])
    """

    def __init__(
        self, bundles: Path | None = None, device: str | torch.device = "cpu", precision: Precision = "auto"
    ) -> None:
        if precision not in PRECISIONS:
            raise MocoError(f"There is no precision {precision!r}; choose from {', '.join(PRECISIONS)}.")
        self.device = torch.device(device)
        self.precision = precision if precision != "auto" else "float16" if self.device.type == "cuda" else "float32"
        self._bundles = find_bundles(None if bundles is None else Path(bundles))

    @property
    def fingerprints(self) -> dict[Task, str]:
        """The SHA-256 of each bundle's weights."""
        return {task: file_hash(bundle / WEIGHTS_FILE) for task, bundle in self._bundles.items()}

    def segment(self, sections: Sequence[Section], known: Sequence[Known] | None = None) -> list[Tensor]:
        """Labels (frames, X, Y) as uint8 for the planes of one study, on each image's grid and device.

        Args:
            sections: The planes. Many frames are taken for a heartbeat. One without an image keeps its labels.
            known: For each plane, the labels (X, Y) of the frames that are settled. They guide the other frames, and
                are returned as they are.

        Returns:
            The values of :mod:`monai_cmr_moco.core.labels`, with the right ventricle in short-axis slices.
        """
        return self.segment_studies([sections], None if known is None else [known])[0]

    def segment_studies(
        self, studies: Sequence[Sequence[Section]], known: Sequence[Sequence[Known] | None] | None = None
    ) -> list[list[Tensor]]:
        """As ``segment`` for each study, with the networks' batches filled from all of them."""
        return _segment(self._predictor, self.device, studies, known or [None] * len(studies))

    def _predictor(self) -> Predictor:
        weights = tuple((task, self._bundles[task], digest) for task, digest in self.fingerprints.items())
        return _load_predictor(weights, self.device, self.precision)


def segment_with(networks: Mapping[Task, nn.Module], sections: Sequence[Section]) -> list[Tensor]:
    """As ``Segmenter.segment``, with ``networks`` as they are now in place of the shipped ones, and on their device."""
    device = next(next(iter(networks.values())).parameters()).device
    shipped = {task: load_network(bundle) for task, bundle in find_bundles(None).items()}
    predictor = Predictor({**shipped, **networks}, device, Segmenter(device=device).precision)
    return _segment(lambda: predictor, device, [sections], [None])[0]


@torch.no_grad()
def _segment(
    load: Callable[[], Predictor],
    device: torch.device,
    studies: Sequence[Sequence[Section]],
    known: Sequence[Sequence[Known] | None],
) -> list[list[Tensor]]:
    searches = (
        label_study(sections, given or [{}] * len(sections), device)
        for sections, given in zip(studies, known, strict=True)
    )
    predictor = cache(load)  # settled labels need no network
    with isolated_arithmetic(device):
        return run(together(searches), lambda looks: predictor()(looks))


@lru_cache(maxsize=4)
def _load_predictor(weights: tuple[tuple[Task, Path, str], ...], device: torch.device, precision: str) -> Predictor:
    return Predictor({task: load_network(bundle) for task, bundle, _ in weights}, device, precision)
