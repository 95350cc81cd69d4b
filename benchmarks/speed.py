"""Each step's time on the CPU through each interface, in seconds and as a multiple of the yardstick L.

python -m benchmarks.speed [--seed N] [--study biobank siemens_full tenfold]
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import torch
from monai import bundle
from monai.transforms import Compose

from benchmarks.timing import biobank_study, seconds, write_as_floats, yardstick
from monai_cmr_moco import cli, correct, transforms
from monai_cmr_moco.alignment import align
from monai_cmr_moco.io import find_studies
from monai_cmr_moco.pipeline.settings import Settings
from monai_cmr_moco.pipeline.steps import find_shifts
from monai_cmr_moco.segmentation import Segmenter
from monai_cmr_moco.segmentation.weights import shipped_bundles
from monai_cmr_moco.selection import read_sections
from monai_cmr_moco.simulation import simulate_study
from monai_cmr_moco.ventricle import fit_ventricle
from tests.reading.exports import as_dicom, write_dicom, zipped

INTERFACES = ("Python", "Command", "Transforms", "Bundle")
Ways = dict[str, Callable[[], object]]


@dataclass(frozen=True)
class Files:
    """One study in each of its formats."""

    title: str
    formats: dict[str, Path]
    repeats: int = 3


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


def whole_job(study: Path, output: Path, outputs: str, *steps: Callable) -> Ways:
    """The ways to ``outputs``. Transforms write no files, so their ``steps`` end in memory."""

    def call() -> None:
        if (row := correct(study, output, outputs=outputs, device="cpu")[0])["status"] == "failed":
            raise RuntimeError(row["message"])

    return {
        "Python": call,
        "Command": partial(command, "correct", study, "-o", output, "--outputs", outputs, "--device", "cpu"),
        "Transforms": partial(Compose(steps), {"study": study}),
        "Bundle": partial(run_bundle, "moco", study, output, outputs=outputs),
    }


def steps(files: Files, output: Path) -> Iterator[tuple[str, float, Ways]]:
    """Each step with its target in L for a study of UK Biobank's size, and the ways to run it."""
    to_shifts = transforms.LoadStudyd(frames=[0]), transforms.SegmentLVd(), transforms.JointAlignd()
    for name, path in files.formats.items():
        yield f"{name} to shifts", 0.15 if name == "NIfTI" else 0.3, whole_job(path, output, "shifts", *to_shifts)

    first_format, path = next(iter(files.formats.items()))
    result = find_shifts(find_studies([path])[0], Settings(device="cpu"))
    labelled = Compose(to_shifts[:2])({"study": path})
    for method, aligner in (("joint", transforms.JointAlignd()), ("ssd", transforms.MultiplanarAlignd())):
        ways = {"Python": partial(align, result.sections, method), "Transforms": partial(aligner, labelled)}
        yield f"Alignment, `{method}`", 0.02, ways
    yield "Alignment, `nmi`", 0.02, {"Python": partial(align, result.sections, "nmi")}

    to_function = (
        transforms.LoadStudyd(),
        transforms.SegmentLVd(frames="all"),
        transforms.JointAlignd(),
        transforms.FitVentricled(),
    )
    cines, loaded = read_sections(result.study, None), to_function[0]({"study": path})
    ways = {"Python": partial(Segmenter().segment, cines), "Transforms": partial(to_function[1], loaded)}
    yield "Segmenting all images", 1.5, ways
    yield "The same for the stack, from file to file", 1.5, {"Bundle": partial(run_bundle, "sa_seg", path, output)}

    cines = [replace(cine, labels=labels) for cine, labels in zip(cines, Segmenter().segment(cines), strict=True)]
    aligned = Compose(to_function[1:3])(loaded)
    ways = {
        "Python": partial(fit_ventricle, result.correction.apply(cines)),
        "Transforms": partial(to_function[3], aligned),
    }
    yield "Surfaces and measures, from labels", 0.5, ways
    del cines, loaded, aligned, ways
    yield (
        f"{first_format} to all default outputs",
        2.5,
        whole_job(path, output, "default", *to_function, transforms.ApplyShiftsd()),
    )


def peak_gigabytes(*arguments: object) -> float:
    """The largest resident memory of the command, as a new process."""
    # The process reports its own peak: the one that its parent can ask for includes the parent's size at the fork.
    program = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read())); "
    program += "from monai_cmr_moco.cli import main; main()"
    run = subprocess.run([sys.executable, "-c", program, *map(str, arguments)], capture_output=True, check=True)
    return int(run.stdout.split(b"VmHWM:")[1].split()[0]) * 1024 / 1e9


def print_table(files: Files, output: Path, unit: float) -> None:
    print(f"\n{files.title}. Each cell has seconds, and then multiples of L.\n")
    print(f"| Step | Target in L | {' | '.join(INTERFACES)} |\n|---|---|{'---|' * len(INTERFACES)}")
    for name, target, ways in steps(files, output):
        repeats = files.repeats * (3 if target < 0.5 else 1)  # short steps vary more
        times = {way: seconds(work, repeats, output) for way, work in ways.items()}
        cells = (f"{times[way]:.3g} ({times[way] / unit:.2g})" if way in times else "" for way in INTERFACES)
        print(f"| {name} | {target:g} | {' | '.join(cells)} |", flush=True)

    job = ["correct", next(iter(files.formats.values())), "-o", output, "--device", "cpu"]
    ours = partial(peak_gigabytes, *job, "--outputs", "shifts")
    torch_alone = partial(subprocess.run, [sys.executable, "-c", "import torch"], check=True)
    # In pairs, because a shared machine's speed drifts.
    pairs = [(seconds(ours, 1, output), seconds(torch_alone, 1)) for _ in range(5)]
    to_shifts, ratio = median(own for own, _ in pairs), median(own / bare for own, bare in pairs)
    print(f"\nA new process to shifts: {to_shifts:.2f} s, {ratio:.2f} times `import torch` (target 1.6).")
    peaks = []
    to_all = seconds(lambda: peaks.append(peak_gigabytes(*job)), 1, output)
    print(f"To all default outputs: {to_all:.2f} s, and at most {max(peaks):.2f} GB (target 1).")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2024)
    names = ["biobank", *["siemens_full"] * ("CMR_MOCO_DATA" in os.environ), "tenfold"]
    parser.add_argument("--study", nargs="+", choices=names, default=names)
    arguments = parser.parse_args()
    unit = yardstick()
    print(f"L = {unit:.2f} s on {torch.get_num_threads()} threads.")
    for name in arguments.study:
        with TemporaryDirectory() as folder:
            print_table(make_files(name, arguments.seed, Path(folder)), Path(folder, "output"), unit)


if __name__ == "__main__":
    main()
