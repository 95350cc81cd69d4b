from dataclasses import replace

import numpy as np
import torch

from monai_cmr_moco.core.correction import Correction
from monai_cmr_moco.report.cohort import cohort_pages

FRAMES = 5
FIGURES = {"mcd_before_mm": 2.345, "mcd_after_mm": 0.5, "mcd_written_mm": 0.87, "ssm_dice_before": float("nan")}
MARKUP = '</title></script><img src=x onerror="document.body.remove()">&ü'
PHONE = {"width": 360, "height": 740}
A4 = {"width": 703, "height": 1032}  # within the margins

CUT_OFF = """() => [...document.querySelectorAll("body *:not(svg *)")]
  .filter((node) => node.getBoundingClientRect().right > innerWidth + 1)
  .map((node) => node.outerHTML.slice(0, 60))"""


def with_planes(result, positions):
    """The result with these of its planes, which may repeat."""
    planes = [result.study.planes[position] for position in positions]
    planes = [
        replace(one, index=[other.view for other in planes[:at]].count(one.view)) for at, one in enumerate(planes)
    ]
    return replace(
        result,
        study=replace(result.study, planes=tuple(planes)),
        sections=[result.sections[position] for position in positions],
        correction=Correction(result.correction.shifts[torch.tensor(positions)], ("aligned",) * len(planes)),
    )


def with_many_views(result):
    """Fourteen long-axis planes, of which the first eight have no label."""
    many = with_planes(result, [*range(12), *[14] * 14])
    blank = [replace(one, labels=0 * one.labels) if 12 <= at < 20 else one for at, one in enumerate(many.sections)]
    return replace(many, sections=blank)


def summary_rows(ok, review=0, failed=0):
    """Rows with only a few of the summary's columns, named s0, s1 and so on in this order of statuses."""
    rng, rows = np.random.default_rng(0), []
    for number, status in enumerate(["ok"] * ok + ["review"] * review + ["failed"] * failed):
        row = {"study": f"s{number}", "status": status, "message": ""}
        if status == "failed":
            row |= {"message": "secret.nii is truncated.", "cause": "damaged file" if number % 2 else "no images"}
        else:
            after = round(rng.uniform(0.5, 1) if status == "ok" else 4 - number % 100 / 100, 3)
            row |= {"mcd_before_mm": after + rng.uniform(0.5, 1), "mcd_after_mm": after, "mcd_written_mm": after + 0.25}
            row |= {"ef_percent": rng.normal(60, 5), "method": "joint", "version": "2.0", "result": f"r{number}"}
        if status == "review":
            row |= {"message": "the views <b>disagree</b>", "notices": "views_disagree"}
        rows.append(row)
    return rows


def write_cohort(folder, rows, file="report.html"):
    """Write both pages, and return the address of the full one."""
    pages = cohort_pages(rows, lambda study: f"{study}/{file}")
    for name, text in zip(("cohort.html", "cohort_aggregate.html"), pages, strict=True):
        (folder / name).write_text(text, encoding="utf-8")
    return (folder / "cohort.html").as_uri()
