"""The segmenter's search as a MONAI inferer."""

from collections.abc import Sequence

import torch
from monai.data import MetaTensor
from monai.inferers import Inferer
from torch import Tensor, nn

from monai_cmr_moco.bundle.preprocessing import as_plane_image
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.core.views import View
from monai_cmr_moco.segmentation.finding import paint
from monai_cmr_moco.segmentation.runner import Runner
from monai_cmr_moco.segmentation.segmenter import search_studies


class VentricleInferer(Inferer):
    """Labels one study's planes of ``view``, exactly as ``Segmenter`` does."""

    def __init__(self, view: View) -> None:
        self.view = view

    @torch.no_grad()
    def __call__(  # type: ignore[override]
        self, inputs: Sequence[MetaTensor], network: nn.Module, originals: Sequence[Section] | None = None
    ) -> list[Tensor]:
        """Labels (frames, X, Y) for the preprocessed ``inputs``, on their own grids or those of ``originals``."""
        device = next(network.parameters()).device
        runner = Runner(network, device)
        canvases = [as_plane_image(image, self.view, device) for image in inputs]
        (searches,) = search_studies(lambda _: runner, [canvases])
        grids = originals or canvases
        return [paint(search.findings, search.canvas, grid) for search, grid in zip(searches, grids, strict=True)]
