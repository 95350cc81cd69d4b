"""From a study's images to its labels."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

import torch
from torch import Tensor

from monai_cmr_moco.core.section import Section
from monai_cmr_moco.core.views import VIEWS, View
from monai_cmr_moco.segmentation.anatomy import remove_false_ventricles
from monai_cmr_moco.segmentation.canvas import standardize, zero_pad
from monai_cmr_moco.segmentation.finding import paint
from monai_cmr_moco.segmentation.runner import Runner
from monai_cmr_moco.segmentation.search import Search, search_stacks
from monai_cmr_moco.segmentation.weights import WEIGHTS_FILE, file_hash, find_bundles, load_network


def search_studies(runner_of: Callable[[View], Runner], studies: Sequence[Sequence[Section]]) -> list[list[Search]]:
    """The ventricle in each frame of each study's canvases: standardised and padded images."""
    searches = [[Search(canvas) for canvas in canvases] for canvases in studies]
    for view in VIEWS:
        of_view = [[search for search in study if search.canvas.view == view] for study in searches]
        stacks = of_view if view == "sa" else [[search] for study in of_view for search in study]
        if any(stacks):
            search_stacks(runner_of(view), [stack for stack in stacks if stack])
    for study in searches:
        remove_false_ventricles(study)
    return searches


class Segmenter:
    """The four networks, with all that comes before and after them.

    Weights are loaded when first needed, once per process.

    Args:
        bundles: A bundle that training wrote, or a folder of them. Views without one use the shipped weights.
        device: Where the networks run.

    Example:
        >>> labels = Segmenter().segment([Section.of_image("4ch", affine, pixels)])  # doctest: +SKIP
    """

    def __init__(self, bundles: Path | None = None, device: str | torch.device = "cpu") -> None:
        self.device = torch.device(device)
        self._bundles = find_bundles(None if bundles is None else Path(bundles))

    @property
    def fingerprints(self) -> dict[View, str]:
        """The SHA-256 of each view's weights."""
        return {view: file_hash(bundle / WEIGHTS_FILE) for view, bundle in self._bundles.items()}

    def segment(self, images: Sequence[Section]) -> list[Tensor]:
        """Labels (frames, X, Y) as uint8 for the planes of one study, on each image's grid and device."""
        return self.segment_studies([images])[0]

    @torch.no_grad()
    def segment_studies(self, studies: Sequence[Sequence[Section]]) -> list[list[Tensor]]:
        """As ``segment`` for each study, with the networks' batches filled from all of them."""
        canvases = [[self._canvas(image) for image in images] for images in studies]
        return [
            [paint(search.findings, search.canvas, image) for search, image in zip(searches, images, strict=True)]
            for searches, images in zip(search_studies(self._runner, canvases), studies, strict=True)
        ]

    def _canvas(self, image: Section) -> Section:
        return zero_pad(standardize(Section.of_image(image.view, image.affine.cpu(), image.pixels.to(self.device))))

    def _runner(self, view: View) -> Runner:
        bundle = self._bundles[view]
        return _load_runner(bundle, file_hash(bundle / WEIGHTS_FILE), self.device)


@lru_cache(maxsize=16)
def _load_runner(bundle: Path, _fingerprint: str, device: torch.device) -> Runner:
    with torch.random.fork_rng(devices=[]):  # building a network draws numbers that its weights then replace
        return Runner(load_network(bundle), device)
