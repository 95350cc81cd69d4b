"""How often a degraded study comes back right, flagged, or wrong under the status ``ok``.

python -m benchmarks.robustness [--subjects 4] [--repeats 4] [--seed 0] [--details]

Each case is a still study with known motion and one kind of trouble added. The studies are simulated and, if
CMR_MOCO_DATA is set, the real one, once corrected. The artefacts are made as a scanner makes them, in k-space or from
the bSSFP signal, and not as the networks' training imitates them.
"""

import argparse
import os
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from monai_cmr_moco import correct
from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.anatomy import region
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.labels import BLOOD_POOL
from monai_cmr_moco.core.plane import ArrayCine, Plane
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.core.study import Study
from monai_cmr_moco.io import find_studies
from monai_cmr_moco.io.writers import read_shifts
from monai_cmr_moco.io.writers.matching import find_plane
from monai_cmr_moco.pipeline.settings import Settings
from monai_cmr_moco.pipeline.steps import find_shifts
from monai_cmr_moco.simulation import DISEASES, Breathing, shift_errors, simulate_study
from monai_cmr_moco.simulation.files import write_study

# A result under ``ok`` is wrong if a plane with this much cavity is further off, or if a measure is.
JUDGED_MM2, LARGEST_ERROR_MM, LARGEST_CHANGE = 300, 3.0, 0.15
MEASURES = ("edv_ml", "mass_g")


@dataclass(frozen=True)
class Image:
    """One plane's frames (frames, X, Y), with blood at 1. ``heart`` is the ventricle's centre in RAS mm."""

    pixels: Floats
    affine: Floats
    heart: Floats

    @property
    def spacing(self) -> Floats:
        return geometry.pixel_spacing(self.affine)

    def ramp(self, rng: np.random.Generator) -> Floats:
        """Each pixel's distance (X, Y) in mm from the heart, along a random direction."""
        pixels = np.moveaxis(np.indices(self.pixels.shape[1:]), 0, -1)
        offsets = (pixels - geometry.world_to_pixel(self.affine, self.heart)) * self.spacing
        return offsets @ geometry.unit(rng.normal(size=2))

    def filtered(self, change: Callable[[Floats], Floats]) -> "Image":
        """After a ``change`` to its k-space, whose last axis is the phase-encoding one."""
        return replace(self, pixels=np.abs(np.fft.ifft2(change(np.fft.fft2(self.pixels, norm="ortho")), norm="ortho")))


Trouble = Callable[[Image, np.random.Generator], Image]


def unchanged(image: Image, _: np.random.Generator) -> Image:
    return image


def thermal_noise(image: Image, rng: np.random.Generator) -> Image:
    return image.filtered(lambda k: k + rng.normal(0, 0.16, (*k.shape, 2)) @ [1, 1j])


def spike(image: Image, rng: np.random.Generator) -> Image:
    """One wrong sample, which lays stripes over the whole image."""
    sample = np.zeros(image.pixels.shape[1:])
    sample[tuple(rng.integers(8, 30, 2))] = 0.25 * np.sqrt(sample.size)
    return image.filtered(lambda k: k + sample)


def failed_hold(image: Image, rng: np.random.Generator) -> Image:
    """The subject breathed, so each heartbeat's lines see the chest in another place."""
    frequencies = np.fft.fftfreq(image.pixels.shape[2], image.spacing[1])
    moves = 4 * np.sin(np.arange(len(frequencies)) // 12 * rng.uniform(1, 2))
    return image.filtered(lambda k: k * np.exp(2j * np.pi * frequencies * moves))


def few_lines(image: Image, _: np.random.Generator) -> Image:
    """A resolution of 4.5 mm along one axis, with its ringing."""
    return image.filtered(lambda k: k * (np.abs(np.fft.fftfreq(k.shape[2], image.spacing[1])) < 1 / 9))


def residual_aliasing(image: Image, _: np.random.Generator) -> Image:
    """Parallel imaging that leaves a third of the image folded in."""
    return image.filtered(lambda k: k * (1 - 0.5 * (np.arange(k.shape[2]) % 2)))


def off_resonance(image: Image, rng: np.random.Generator) -> Image:
    """The stop bands of bSSFP, 12 cm apart."""
    phase = np.pi * (image.ramp(rng) + rng.uniform(-40, 40)) / 120
    return replace(image, pixels=image.pixels * np.abs(np.sin(phase)) / np.hypot(np.sin(phase), 0.1))


def one_coil(image: Image, rng: np.random.Generator) -> Image:
    return replace(image, pixels=image.pixels * 2 / (1 + np.exp(image.ramp(rng) / 45)))


def after_contrast(image: Image, rng: np.random.Generator) -> Image:
    """Gadolinium brightens the myocardium."""
    return replace(image, pixels=image.pixels.clip(0) ** 0.4 + rng.normal(0, 0.03, image.pixels.shape))


def small_field(image: Image, _: np.random.Generator) -> Image:
    centre, reach = geometry.world_to_pixel(image.affine, image.heart), 70 / image.spacing
    (left, top), (right, bottom) = np.array([centre - reach, centre + reach]).clip(0).astype(int)
    affine = geometry.translated(image.affine, image.affine[:3, :2] @ [left, top])
    return replace(image, pixels=image.pixels[:, left:right, top:bottom], affine=affine)


def no_signal(image: Image, rng: np.random.Generator) -> Image:
    return thermal_noise(replace(image, pixels=0 * image.pixels), rng)


@dataclass(frozen=True)
class Case:
    """A ``trouble`` in ``all`` planes, one ``slice`` or one ``view``; the heart's size; the frames' phases."""

    name: str
    trouble: Trouble = unchanged
    where: str = "all"
    scale: float = 1.0
    phases: tuple[float, ...] = (0,)
    motion_mm: float = 2.5


CASES = (
    Case("Sound"),
    Case("Deep breaths", motion_mm=6),
    Case("Starts in systole", phases=(0.4, 0.7, 0)),
    Case("Child, 0.55 times", scale=0.55, motion_mm=1.5),
    Case("Large heart, 1.4 times", scale=1.4),
    Case("Thermal noise", thermal_noise),
    Case("Spike in k-space", spike),
    Case("Breathing in a slice", failed_hold, "slice"),
    Case("Breathing in a view", failed_hold, "view"),
    Case("Low resolution", few_lines),
    Case("Residual aliasing", residual_aliasing),
    Case("Off-resonance bands", off_resonance),
    Case("One coil", one_coil),
    Case("After contrast", after_contrast),
    Case("Field of 14 cm", small_field),
    Case("No signal in a slice", no_signal, "slice"),
    Case("No signal in a view", no_signal, "view"),
)


def degraded(still: Result, case: Case, rng: np.random.Generator) -> tuple[Study, Floats, np.ndarray]:
    """The study of one case, its true shifts, and which of its planes are judged."""
    sections = still.correction.apply(still.sections)
    pools, areas = zip(*map(region, sections), strict=True)
    judged, is_slice = np.array(areas) > JUDGED_MM2, np.array([section.view == "sa" for section in sections])
    heart = np.concatenate(pools).mean(0)
    blood = np.median(np.concatenate([s.pixels[s.labels == BLOOD_POOL].numpy() for s in sections]))
    troubled = {"slice": rng.choice(np.flatnonzero(judged & is_slice)), "view": rng.choice(np.flatnonzero(~is_slice))}
    normals = np.array([plane.normal for plane in still.study.planes])
    moves = Breathing(case.motion_mm).draw(rng, [section.view for section in sections], normals).displacements
    moves -= (
        is_slice[:, None] * normals * (moves * normals).sum(1, keepdims=True)
    )  # so that the slices keep their order
    planes = []
    for position, (plane, section) in enumerate(zip(still.study.planes, sections, strict=True)):
        assert plane.cine
        pixels = plane.cine.read([round(phase * plane.frame_count) for phase in case.phases]) / blood
        image = Image(pixels, section.affine.numpy(), heart)
        if troubled.get(case.where, position) == position:
            image = case.trouble(image, rng)
        affine = geometry.translated(np.diag([case.scale] * 3 + [1]) @ image.affine, (1 - case.scale) * heart)
        affine = geometry.translated(affine, moves[position])
        cine = ArrayCine(image.pixels.astype(np.float32))
        planes.append(Plane(plane.view, plane.index, affine, image.pixels.shape[1:], plane.source, cine))
    if case.trouble is no_signal and case.where == "slice":  # nothing can place it, and its note says so
        judged[troubled["slice"]] = False
    return Study("case", tuple(planes)), -moves, judged


def verdicts(still: Result, rng: np.random.Generator) -> Iterator[tuple[Case, str, str]]:
    """Each case of one study with its verdict, and the reason for it."""
    sound = None
    for case in CASES:
        study, truth, judged = degraded(still, case, rng)
        with TemporaryDirectory() as scratch:
            write_study(study, Path(scratch, "case"))
            [row] = correct(Path(scratch, "case"), Path(scratch, "out"), outputs="shifts,function", workers=0)
            measures = np.array([row.get(name) or np.nan for name in MEASURES], dtype=float) / case.scale**3
            sound = measures if sound is None else sound
            if row["status"] != "ok":
                yield case, "flagged", row["message"]
                continue
            rows = read_shifts(Path(scratch, "out/case/shifts.csv"))
        found = (find_plane(plane.affine, plane.shape, rows) for plane in study.planes)
        shifts = np.array([np.zeros(3) if row is None else row.shift for row in found])
        normals = np.array([plane.normal for plane in study.planes])
        error = shift_errors(shifts[judged], truth[judged], normals[judged]).in_plane.max()
        changes = measures / sound - 1
        wrong = error > LARGEST_ERROR_MM or (np.abs(changes) > LARGEST_CHANGE).any()
        yield case, "wrong" if wrong else "right", f"{error:.1f} mm, volume {changes[0]:+.0%}, mass {changes[1]:+.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subjects", type=int, default=4, help="simulated subjects")
    parser.add_argument("--repeats", type=int, default=4, help="draws of every case on the real study")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--details", action="store_true", help="print why each case is not right")
    arguments = parser.parse_args()
    hearts, rng = (None, *DISEASES), np.random.default_rng(arguments.seed)
    sources = {
        "Simulated": [
            simulate_study(
                arguments.seed + n, motion_mm=0, frames=10, shape=(176, 160), disease=hearts[n % 4]
            ).aligned()
            for n in range(arguments.subjects)
        ]
    }
    if data := os.environ.get("CMR_MOCO_DATA"):
        [location] = find_studies([Path(data, "studies", "siemens_full")])
        sources["Real"] = [find_shifts(location, Settings())] * arguments.repeats
    else:
        print("CMR_MOCO_DATA is not set, so the real study is skipped.", file=sys.stderr)

    counts: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
    for source, studies in sources.items():
        for case, verdict, reason in (found for still in studies for found in verdicts(still, rng)):
            counts[case.name][source, verdict] += 1
            if arguments.details and verdict != "right":
                print(f"{source}, {case.name}: {verdict}: {reason}", file=sys.stderr)
    counts["All"] = sum(counts.values(), Counter())
    print("| Right / flagged / wrong |", " | ".join(sources), "|\n" + "|---" * (len(sources) + 1) + "|")
    for name, count in counts.items():
        cells = (" / ".join(str(count[source, v]) for v in ("right", "flagged", "wrong")) for source in sources)
        print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
