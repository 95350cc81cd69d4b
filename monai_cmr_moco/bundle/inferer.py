"""The segmenter's search as a MONAI inferer."""

from collections.abc import Sequence

from monai.data import MetaTensor
from monai.inferers import Inferer
from torch import Tensor, nn

from monai_cmr_moco.bundle.preprocessing import as_plane_image
from monai_cmr_moco.core.labels import left_ventricle
from monai_cmr_moco.core.options import Precision
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.segmentation.segmenter import segment_with
from monai_cmr_moco.segmentation.weights import Task


class VentricleInferer(Inferer):
    """Labels one study's planes of ``view`` exactly as ``Segmenter`` does, with the given network for that view.

    Only ``sa_rv`` gives the right ventricle, as 3 beside the left.
    """

    def __init__(self, view: Task, precision: Precision = "auto") -> None:
        self.view = view
        self.precision = precision

    def __call__(  # type: ignore[override]
        self, inputs: Sequence[MetaTensor], network: nn.Module, originals: Sequence[Section] | None = None
    ) -> list[Tensor]:
        """Labels (frames, X, Y) for the preprocessed ``inputs``.

        Given the ``originals``, it labels those instead, on their own grids: a small heart needs their finer pixels.
        """
        planes = originals or [as_plane_image(image, "sa" if self.view == "sa_rv" else self.view) for image in inputs]
        labels = segment_with({self.view: network}, planes, self.precision)
        return labels if self.view == "sa_rv" else [left_ventricle(each) for each in labels]
