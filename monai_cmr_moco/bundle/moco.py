"""The evaluator of the ``moco`` bundle."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from monai_cmr_moco.cohort.overview import SUMMARY, tally
from monai_cmr_moco.cohort.run import correct_locations
from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.study import StudyLocation
from monai_cmr_moco.pipeline.settings import Settings


class MocoEvaluator:
    """Runs the whole correction on ``dataset``. :func:`monai_cmr_moco.correct` describes the other arguments."""

    def __init__(
        self,
        dataset: Sequence[StudyLocation],
        output_dir: str | Path,
        device: object = "auto",
        method: str = "joint",
        outputs: str | Iterable[str] | None = None,
        use_labels: bool = False,
        frames: int | str | Iterable[int] = 0,
        in_plane_only: bool = False,
        bundles: str | Path | None = None,
    ) -> None:
        self.dataset = dataset
        self.output_dir = Path(output_dir)
        self.settings = Settings.parse(
            method=method,
            in_plane_only=in_plane_only,
            frames=frames,
            use_labels=use_labels,
            outputs=outputs,
            bundles=bundles,
            device=device,
        )

    def run(self) -> None:
        """Raises ``MocoError`` at the end if a study failed."""
        summaries = correct_locations(list(self.dataset), self.output_dir, self.settings, progress=True)
        outcome = f"{tally(summaries)}. See {self.output_dir / SUMMARY}"
        if any(summary["status"] == "failed" for summary in summaries):
            raise MocoError(outcome)
        print(outcome)
