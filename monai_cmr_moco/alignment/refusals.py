"""Why a study cannot be aligned. The checks run on many studies at once, so that a GPU is waited for only once."""

from collections import defaultdict
from collections.abc import Sequence

import torch

from monai_cmr_moco.alignment.batch import PlaneBatch
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.section import Section


def refuse_sections(studies: Sequence[Sequence[Section]], method: str) -> list[StudyError | None]:
    """The error of each study whose views, frames or geometry do not suit the ``method``."""
    refusals = [_refuse_views(sections, method) for sections in studies]
    by_device = defaultdict(list)
    for number, sections in enumerate(studies):
        for section in sections:
            by_device[section.affine.device].append((number, section.affine))
    for planes in by_device.values():
        affines = torch.stack([affine for _, affine in planes])
        areas = torch.linalg.cross(affines[:, :3, 0], affines[:, :3, 1]).norm(dim=-1)
        for (number, _), sound in zip(
            planes, (affines.isfinite().flatten(1).all(1) & (areas > 0)).tolist(), strict=True
        ):
            if not sound:
                refusals[number] = StudyError(
                    "A plane's position or pixel size is missing or not a number.", "missing geometry"
                )
    return refusals


def refuse_labels(batch: PlaneBatch, method: str) -> list[StudyError | None]:
    """The error of each study whose labels do not suit the ``method``."""
    unknown = "The labels must be 0 (background), 1 (blood pool), 2 (myocardium) or 3 (right ventricle)."
    checks = {
        (unknown, "unknown labels"): batch.bounds.unknown_labels.any(1),
        ("No ventricle was found in the short-axis stack.", "no ventricle"): ~(
            batch.has_ventricle & batch.short_axis
        ).any(1),
    }
    if method != "joint":
        lost = f"No ventricle was found in any long-axis view. {_needs_a_view(method)}"
        apart = (
            "The short-axis and long-axis planes do not cross at the ventricle; check that the files keep the "
            f"scanner's geometry and come from one exam. {_needs_a_view(method)}"
        )
        checks[lost, "no ventricle"] = ~(batch.has_ventricle & batch.long_axis).any(1)
        checks[apart, "planes do not cross"] = batch.stack_alone
    return [
        next((StudyError(*error) for error, failed in zip(checks, study, strict=True) if failed), None)
        for study in torch.stack(list(checks.values()), 1).tolist()
    ]


def _refuse_views(sections: Sequence[Section], method: str) -> StudyError | None:
    views = {section.view for section in sections}
    if "sa" not in views:
        return StudyError("There is no short-axis stack to align.", "no short-axis stack")
    if views == {"sa"} and method != "joint":
        return StudyError(f"The study has only a short-axis stack. {_needs_a_view(method)}", "no long-axis view")
    if not all(section.is_labelled for section in sections):
        return StudyError("A plane has no labels; segment the study before aligning it.", "no labels")
    if len({len(section.labels) for section in sections}) > 1:
        return StudyError("The planes differ in their number of frames; pass the same phases of each.", "bad frames")
    if len({(section.labels.device, section.affine.device) for section in sections}) > 1:
        return StudyError("The planes lie on different devices; move them to one.", "mixed devices")
    if method == "nmi" and any(section.image is None for section in sections):
        return StudyError("The method nmi needs images, not only labels; use joint or ssd.", "no images")
    return None


def _needs_a_view(method: str) -> str:
    return f"The method {method} needs a long-axis view (2Ch, 3Ch or 4Ch); the default method, joint, does not."
