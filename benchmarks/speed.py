"""Each step's time on the CPU through each interface, as a multiple of the yardstick L.

python -m benchmarks.speed [--seed N] [--study biobank siemens_full tenfold]
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from monai import bundle
from monai.transforms import Compose

from benchmarks.timing import biobank_study, seconds, write_as_floats, yardstick
from monai_cmr_moco import cli, correct, transforms
from monai_cmr_moco.alignment import align
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.io import find_studies
from monai_cmr_moco.pipeline.settings import Settings
from monai_cmr_moco.pipeline.steps import align_study
from monai_cmr_moco.segmentation import Segmenter
from monai_cmr_moco.segmentation.weights import shipped_bundles
from monai_cmr_moco.simulation import simulate_study
from tests.reading.exports import as_dicom, write_dicom, zipped

INTERFACES = ("Python", "Command", "Transforms", "Bundle")
COMMAND = (sys.executable, "-m", "monai_cmr_moco")
Ways = dict[str, Callable[[], object]]


@dataclass(frozen=True)
class Files:
    """One study in each of its formats."""

    title: str
    formats: dict[str, Path]
    repeats: int = 5


def make_files(name: str, seed: int, folder: Path) -> Files:
    if name == "siemens_full":
        real = Path(os.environ["CMR_MOCO_DATA"], "studies", name)
        formats = {"DICOM": real, "zip": zipped(real, folder / "real.zip")}
        return Files("`siemens_full`: 11 planes of 256×208, 25 frames", formats)
    if name == "tenfold":
        large = simulate_study(seed, shape=(416, 420), spacing=0.9, slices=20, frames=70)
        formats = {"NIfTI": write_as_floats(large, folder / name)}
        return Files("Ten times the size: 23 planes of 416×420, 70 frames", formats, repeats=1)
    study = biobank_study(seed)
    dicom = write_dicom(as_dicom(study.study), folder / "dicom")
    formats = {"NIfTI": write_as_floats(study, folder / name), "DICOM": dicom, "zip": zipped(dicom, folder / "a.zip")}
    return Files("UK Biobank size: 13 planes of 208×210, 50 frames", formats)


def command(*arguments: object) -> None:
    try:
        cli.main([str(argument) for argument in arguments])
    except SystemExit as stop:
        if stop.code:
            raise


def run_bundle(name: str, study: Path, output: Path, **overrides: object) -> None:
    config = shipped_bundles() / name / "inference.json"
    bundle.run(config_file=str(config), dataset_dir=str(study), output_dir=str(output), device="cpu", **overrides)


def whole_job(study: Path, output: Path, outputs: str) -> Ways:
    def call() -> None:
        if (row := correct(study, output, outputs=outputs, device="cpu")[0])["status"] == "failed":
            raise RuntimeError(row["message"])

    ways = {
        "Python": call,
        "Command": partial(command, "correct", study, "-o", output, "--outputs", outputs, "--device", "cpu"),
        "Bundle": partial(run_bundle, "moco", study, output, outputs=outputs),
    }
    if outputs == "shifts":  # transforms write no files
        pipeline = Compose([transforms.LoadStudyd(frames=[0]), transforms.SegmentLVd(), transforms.JointAlignd()])
        ways["Transforms"] = partial(pipeline, {"study": study})
    return ways


def steps(files: Files, output: Path) -> Iterator[tuple[str, float, Ways]]:
    """Each step with its target, in L, and the ways to run it."""
    first_format, study = next(iter(files.formats.items()))
    sections = align_study(find_studies([study])[0], Settings(device="cpu")).sections
    images = [Section.of_image(section.view, section.affine, section.image) for section in sections]
    segment, loaded = transforms.SegmentLVd(), transforms.LoadStudy(frames=[0])(study)
    ways = {"Python": partial(Segmenter().segment, images), "Transforms": partial(segment, loaded)}
    yield "Segmentation of one frame", 1 / 10, ways
    for method, aligner in (("joint", transforms.JointAlignd()), ("ssd", transforms.MultiplanarAlignd())):
        ways = {"Python": partial(align, sections, method), "Transforms": partial(aligner, segment(loaded))}
        yield f"Alignment, `{method}`", 1 / 50, ways
    for name, path in files.formats.items():
        yield f"{name} to shifts", 1 / 4 if name == "NIfTI" else 1 / 2, whole_job(path, output, "shifts")
    yield f"{first_format} to all default outputs", 1, whole_job(study, output, "default")
    all_frames = Compose([transforms.LoadStudyd(), transforms.SegmentLVd("sa", frames="all")])
    ways = {"Transforms": partial(all_frames, {"study": study}), "Bundle": partial(run_bundle, "sa_seg", study, output)}
    yield "Segmenting all SA images", 5, ways


def peak_gigabytes(*arguments: object) -> float:
    """The largest resident memory of the command, as a new process."""
    # The process reports its own peak: the one that its parent can ask for includes the parent's size at the fork.
    program = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read())); "
    program += "from monai_cmr_moco.cli import main; main()"
    run = subprocess.run([sys.executable, "-c", program, *map(str, arguments)], capture_output=True, check=True)
    return int(run.stdout.split(b"VmHWM:")[1].split()[0]) * 1024 / 1e9


def print_table(files: Files, output: Path, unit: float) -> None:
    print(f"\n{files.title}.\n")
    print(f"| Step | Target | {' | '.join(INTERFACES)} |\n|---|---|{'---|' * len(INTERFACES)}")
    for name, target, ways in steps(files, output):
        times = {way: f"{seconds(work, files.repeats, output) / unit:.3f}" for way, work in ways.items()}
        print(f"| {name} | {target:.2f} | {' | '.join(times.get(way, '') for way in INTERFACES)} |", flush=True)
    study = next(iter(files.formats.values()))
    job = ["correct", study, "-o", output.with_name("cold"), "--device", "cpu"]
    peaks = []
    cold = seconds(lambda: peaks.append(peak_gigabytes(*job)), 1, output.with_name("cold"))
    print(f"\nAs a new process, to all default outputs: {cold / unit:.1f} L, and at most {max(peaks):.2f} GB.")


def print_spread(seed: int, unit: float, count: int = 20) -> None:
    """Segmentation depends on the subject: it looks at a whole image wherever a window leaves doubt."""
    times = []
    for number in range(count):
        sections = simulate_study(seed + number, shape=(208, 210)).sections()
        images = [Section.of_image(section.view, section.affine, section.image) for section in sections]
        times.append(seconds(partial(Segmenter().segment, images)))
    low, middle, high = np.percentile(times, [0, 50, 100]) / unit
    print(f"\nSegmentation of one frame in {count} subjects: {low:.3f} to {high:.3f} L, median {middle:.3f} L.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2024)
    names = ["biobank", *["siemens_full"] * ("CMR_MOCO_DATA" in os.environ), "tenfold"]
    parser.add_argument("--study", nargs="+", choices=names, default=names)
    arguments = parser.parse_args()
    unit = yardstick()
    help_seconds = seconds(partial(subprocess.run, [*COMMAND, "--help"], capture_output=True, check=True))
    print(f"L = {unit:.2f} s on {torch.get_num_threads()} threads. `cmr-moco --help`: {help_seconds / unit:.2f} L.")
    for name in arguments.study:
        with TemporaryDirectory() as folder:
            print_table(make_files(name, arguments.seed, Path(folder)), Path(folder, "output"), unit)
    print_spread(arguments.seed, unit)
    print(f"\nL again, now that the process holds memory enough for the literal network: {yardstick():.2f} s.")


if __name__ == "__main__":
    main()
