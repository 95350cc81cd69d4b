"""Throughput on a GPU, from memory and from disk, and how closely it agrees with the CPU.

python -m benchmarks.gpu [--device cuda] [--distinct 50] [--batch 256] [--cohort 9353]
"""

import argparse
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import torch

from benchmarks.timing import biobank_study, seconds, write_as_floats
from monai_cmr_moco import correct
from monai_cmr_moco.alignment import align_studies
from monai_cmr_moco.core.labels import BLOOD_POOL, MYOCARDIUM
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.segmentation import Segmenter


def on_device(studies: list[list[Section]], device: str) -> list[list[Section]]:
    return [[Section.of_image(s.view, s.affine, s.image.to(device)) for s in study] for study in studies]


def segment_and_align(studies: list[list[Section]]) -> tuple[list[list[torch.Tensor]], torch.Tensor]:
    """The labels, and the shifts on the CPU, whose transfer waits for the device."""
    labels = Segmenter(device=studies[0][0].pixels.device).segment_studies(studies)
    sections = [
        [Section(image.view, image.affine, label) for image, label in zip(images, found, strict=True)]
        for images, found in zip(studies, labels, strict=True)
    ]
    return labels, torch.cat([correction.shifts for correction in align_studies(sections)]).cpu()


def print_agreement(studies: list[list[Section]], device: str) -> None:
    (labels, shifts), (cpu_labels, cpu_shifts) = (segment_and_align(on_device(studies, d)) for d in (device, "cpu"))
    a, b = (torch.cat([label.cpu() for study in found for label in study]) for found in (labels, cpu_labels))
    dice = [2 * ((a == c) & (b == c)).sum() / ((a == c).sum() + (b == c).sum()) for c in (BLOOD_POOL, MYOCARDIUM)]
    distance = (shifts - cpu_shifts).norm(dim=1).mean()
    print(f"Against the CPU: Dice {dice[0]:.4f} / {dice[1]:.4f}, and shifts {distance:.3f} mm apart on average.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--distinct", type=int, default=50, help="simulated studies; the others link to them")
    parser.add_argument("--batch", type=int, default=256, help="studies in a batch from memory")
    parser.add_argument("--cohort", type=int, default=9353, help="studies from disk")
    arguments = parser.parse_args()
    if arguments.device != "cpu" and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")
    with TemporaryDirectory() as scratch:
        studies, folders, cohort = [], [], Path(scratch, "cohort")
        for seed in range(arguments.distinct):
            simulated = biobank_study(seed)
            studies.append(simulated.sections())
            folders.append(write_as_floats(simulated, Path(scratch, f"distinct_{seed}")))
        print_agreement(studies, arguments.device)

        batch = on_device(list(islice(cycle(studies), arguments.batch)), arguments.device)
        rate = len(batch) / seconds(lambda: segment_and_align(batch), repeats=3)
        print(f"Segment and align from memory: {rate:.0f} studies/s (target on an H100: 500).")

        cohort.mkdir()
        for number, folder in enumerate(islice(cycle(folders), arguments.cohort)):
            (cohort / f"study_{number:05}").symlink_to(folder)
        start = perf_counter()
        rows = correct(cohort, Path(scratch, "output"), outputs="shifts", device=arguments.device, progress=True)
        done = sum(row["status"] != "failed" for row in rows)
        print(f"{done} studies from NIfTI to shifts: {perf_counter() - start:.0f} s (target for 9,353: 120 s).")


if __name__ == "__main__":
    main()
