"""From a study's images to its labels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.options import PRECISIONS, Precision
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.segmentation.cpu import cores_for
from monai_cmr_moco.segmentation.predictor import Predictor, isolated_arithmetic
from monai_cmr_moco.segmentation.rounds import run, together
from monai_cmr_moco.segmentation.study import Known, label_study
from monai_cmr_moco.segmentation.weights import WEIGHTS_FILE, Task, file_hash, find_bundles, load_network, weights_hash


class Segmenter:
    """The networks, with all that comes before and after them. Weights are loaded when first needed, once per process.

    Args:
        bundles: A bundle that training wrote, or a folder of them. The shipped weights serve where there is none.
        device: Where the networks run.
        precision: Their arithmetic. ``auto`` is int8 on a CPU and float16 on a GPU. The caller's autocast and TF32
            settings have no effect.

    Examples:
        >>> from monai_cmr_moco.simulation import simulate_study
        >>> labels = Segmenter().segment(simulate_study(0).sections())
        >>> len(labels), labels[-1].unique().tolist()
        (13, [0, 1, 2])
    """

    def __init__(
        self, bundles: Path | None = None, device: str | torch.device = "cpu", precision: Precision = "auto"
    ) -> None:
        self.device = torch.device(device)
        self.precision = choose_precision(precision, self.device)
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
        return _load_predictor(_Networks(tuple(self.fingerprints.items()), self._bundles), self.device, self.precision)


def segment_with(
    networks: Mapping[Task, nn.Module], sections: Sequence[Section], precision: Precision = "auto"
) -> list[Tensor]:
    """As ``Segmenter.segment``, with ``networks`` as they are now in place of the shipped ones, and on their device."""
    device = next(next(iter(networks.values())).parameters()).device
    digests = tuple((task, weights_hash(network)) for task, network in networks.items())
    given = _Networks(digests, find_bundles(None), networks)
    load = partial(_load_predictor, given, device, choose_precision(precision, device))
    return _segment(load, device, [sections], [None])[0]


def choose_precision(precision: Precision, device: torch.device) -> str:
    """The number type that ``precision`` stands for on ``device``."""
    is_cpu = device == torch.device("cpu")
    if precision not in PRECISIONS:
        raise MocoError(f"There is no precision {precision!r}; choose from {', '.join(PRECISIONS)}.")
    if precision == "int8" and not is_cpu:
        raise MocoError("The precision int8 runs only on a CPU; choose the device cpu, or the precision auto.")
    if precision != "auto":
        return precision
    return "int8" if is_cpu else "float16" if device.type == "cuda" else "float32"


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
    pixels = sum(section.image.numel() for sections in studies for section in sections if section.image is not None)
    with isolated_arithmetic(device), cores_for(pixels) as cores:
        return run(together(searches), lambda looks: predictor()(looks, cores))


@dataclass(frozen=True)
class _Networks:
    """Those of ``bundles``, unless one is ``given``. Equal ``digests`` mean equal weights."""

    digests: tuple[tuple[Task, str], ...]
    bundles: Mapping[Task, Path] = field(compare=False)
    given: Mapping[Task, Any] = field(compare=False, default_factory=dict)


@lru_cache(maxsize=4)
def _load_predictor(networks: _Networks, device: torch.device, precision: str) -> Predictor:
    stored = {task: load_network(bundle) for task, bundle in networks.bundles.items()}
    return Predictor({**stored, **networks.given}, device, precision)
