"""The parts of the ``moco`` bundle."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from monai_cmr_moco.cohort.overview import conclusion
from monai_cmr_moco.cohort.run import correct_locations
from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.study import StudyLocation
from monai_cmr_moco.pipeline.settings import Settings
from monai_cmr_moco.segmentation import FCN
from monai_cmr_moco.segmentation.weights import checked_weights, load_weights, read_metadata


def check_weights(bundle_root: str, metadata: dict) -> Path:
    return checked_weights(Path(bundle_root), metadata)


def trained_network(bundle_root: str) -> FCN:
    """The network with the bundle's own weights."""
    load_weights(network := FCN(right_ventricle=True), check_weights(bundle_root, read_metadata(Path(bundle_root))))
    return network


class MocoEvaluator:
    """Corrects ``dataset``, the studies in ``dataset_dir``. ``options`` are the fields of ``Settings``."""

    def __init__(
        self, dataset: Sequence[StudyLocation], output_dir: str | Path, dataset_dir: Path | None = None, **options: Any
    ) -> None:
        self.dataset = dataset
        self.output_dir = Path(output_dir)
        self.inputs = [dataset_dir] if dataset_dir else []
        self.settings = Settings.parse(**options)

    def run(self) -> None:
        """Raises ``MocoError`` at the end if a study failed."""
        summaries = correct_locations(self.dataset, self.output_dir, self.settings, inputs=self.inputs, progress=True)
        outcome = conclusion(summaries, self.output_dir)
        if any(summary["status"] == "failed" for summary in summaries):
            raise MocoError(outcome)
        print(outcome)
