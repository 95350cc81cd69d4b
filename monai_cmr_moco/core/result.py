"""All that is known about a corrected study."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from monai_cmr_moco.core.correction import Correction
from monai_cmr_moco.core.mesh import Mesh
from monai_cmr_moco.core.notice import Notice, in_order
from monai_cmr_moco.core.plane import matching_frame
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.core.study import Study
from monai_cmr_moco.core.ventricle import Ventricle


@dataclass(frozen=True, eq=False)
class Result:
    """What every output is made from. All sections lie at their original positions, in the order of the planes.

    Attributes:
        study: The planes that were used.
        frames: The study's frames that the shifts were estimated on.
        sections: Each plane at those frames.
        correction: The shifts, which hold for all frames.
        method: The aligner that found them.
        cines: Each plane with all its own frames, if the whole heartbeat is labelled.
        end_diastole: The study's frame with the largest cavity, if ``cines`` show it; or else the first of ``frames``.
        drawn_frames: The study's frames that the user singled out by labelling them.
        ventricle: The surfaces and measures, if they were asked for and could be fitted.
        shape_model_mesh: The paper's shape model, as fitted at end-diastole.
        figures: The measured columns of ``summary.csv``.
        further_notices: Those that neither the study, the correction nor the ventricle holds.
    """

    study: Study
    frames: tuple[int, ...]
    sections: Sequence[Section]
    correction: Correction
    method: str = "joint"
    cines: Sequence[Section] | None = None
    end_diastole: int = 0
    drawn_frames: frozenset[int] = frozenset()
    ventricle: Ventricle | None = None
    shape_model_mesh: Mesh | None = None
    figures: Mapping[str, float] = field(default_factory=dict)
    further_notices: tuple[Notice, ...] = ()

    @property
    def notices(self) -> tuple[Notice, ...]:
        """The one list that the terminal, the tables, the pages, the transforms and the bundles show."""
        of_ventricle = self.ventricle.notices if self.ventricle else ()
        return in_order((*self.study.notices, *self.correction.notices, *of_ventricle, *self.further_notices))

    @property
    def status(self) -> Literal["ok", "review"]:
        return "review" if any(notice.needs_review for notice in self.notices) else "ok"

    @property
    def diastolic_sections(self) -> list[Section]:
        """Each plane at the frame ``end_diastole``."""
        if self.cines is None:
            return [section.at([0]) for section in self.sections]
        count = self.study.frame_count
        return [cine.at([matching_frame(self.end_diastole, count, len(cine.labels))]) for cine in self.cines]

    def with_notices(self, *notices: Notice) -> "Result":
        return replace(self, further_notices=(*self.further_notices, *notices))

    def describe(self, notice: Notice) -> str:
        """The notice's reason, with the names of its planes."""
        return notice.describe([plane.name for plane in self.study.planes])
