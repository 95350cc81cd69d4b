"""The ignite engine under inference, validation and evaluation."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from monai.data import Dataset
from monai.engines import Evaluator
from torch import Tensor, nn

from monai_cmr_moco.bundle.inferer import VentricleInferer
from monai_cmr_moco.bundle.targets import TARGETS
from monai_cmr_moco.bundle.workflow import path_of, users_error
from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.segmentation.segmenter import choose_precision

log = logging.getLogger(__name__)


class LabellingEvaluator(Evaluator):
    """Labels the items of ``dataset`` one by one, and hands each to ``use``.

    An item that fails costs one line in the log. The others go on, and the run then ends in an error.
    """

    def __init__(
        self,
        dataset: Dataset,
        network: nn.Module,
        inferer: VentricleInferer,
        device: str | torch.device,
        output_dir: object = None,
        val_handlers: Sequence | None = None,
    ) -> None:
        # Items are read inside the iteration: an error in a data loader would end the run.
        super().__init__(device, range(len(dataset)), val_handlers=val_handlers, decollate=False)
        self.dataset = dataset
        self.network = network.to(device)
        choose_precision(inferer.precision, torch.device(device))  # a wrong one stops the run, not each study
        self.inferer = inferer
        self.target = TARGETS[inferer.view]
        self.output = path_of(output_dir) or Path()
        self.failures = 0

    def begin(self) -> None:
        """Called before the first item of each run."""

    def use(self, source: Any, planes: list[dict], labels: list[Tensor]) -> None:
        """Take the ``labels`` of the ``planes`` that preprocessing made of ``source``, an entry of the dataset."""
        raise NotImplementedError

    def finish(self) -> None:
        """Called after the last item, whether or not some failed."""

    def label(self, source: Any, planes: list[dict]) -> list[Tensor]:
        originals = [plane["original"] for plane in planes]
        return [each.cpu() for each in self.inferer([plane["image"] for plane in planes], self.network, originals)]

    def _iteration(self, engine: Any, batchdata: int) -> dict:  # type: ignore[override]
        source = self.dataset.data[batchdata]
        try:
            planes = self.dataset[batchdata]
            labels = self.label(source, planes)
            self.use(source, planes, labels)
        except Exception as error:
            if (cause := users_error(error)) is None:
                raise
            log.error("%s: %s", source.name, str(cause).removeprefix(f"{source.name} "))
            self.failures += 1
            return {}
        return {"pred": labels}

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        self.failures = 0
        self.begin()
        super().run(global_epoch)
        self.finish()
        if self.failures:
            raise MocoError(f"{self.failures} of {len(self.dataset)} failed, for the reasons above.")
