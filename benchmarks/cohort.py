"""A simulated cohort with 2% broken studies: undisturbed, and then interrupted by Ctrl-C and by kill -9.

python -m benchmarks.cohort [--count 1000] [--outputs default]
"""

import argparse
import csv
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from monai_cmr_moco.simulation import simulate_study


def write_cohort(folder: Path, count: int) -> None:
    for seed in range(count):
        study = simulate_study(seed, shape=(160 + seed % 48, 150 + seed % 60)).write(folder / f"study_{seed:05}")
        if seed % 100 == 7:
            (study / "sa.nii.gz").write_bytes((study / "sa.nii.gz").read_bytes()[:5000])
        elif seed % 100 == 57:
            (study / "sa.nii.gz").unlink()


def watch(run: subprocess.Popen, output: Path) -> Iterator[tuple[int, int]]:
    """Twice a second until the run ends: the studies finished, and the largest worker's resident bytes."""
    while run.poll() is None:
        with suppress(psutil.NoSuchProcess):
            sizes = [worker.memory_info().rss for worker in psutil.Process(run.pid).children()]
            yield len(list(output.glob("study_*"))), max(sizes, default=0)
        time.sleep(0.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--outputs", default="default")
    arguments = parser.parse_args()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it, and so would its children
    with TemporaryDirectory() as scratch:
        cohort, calm, disturbed = (Path(scratch, name) for name in ("cohort", "calm", "disturbed"))
        write_cohort(cohort, arguments.count)

        def start(output: Path) -> subprocess.Popen:
            command = ["monai_cmr_moco", "correct", cohort, "-o", output, "--outputs", arguments.outputs]
            return subprocess.Popen([sys.executable, "-m", *command], stderr=subprocess.DEVNULL)

        began, peaks = time.perf_counter(), [0] * 4
        for done, size in watch(start(calm), calm):
            quarter = 4 * done // (arguments.count + 1)
            peaks[quarter] = max(peaks[quarter], size)
        print(f"Undisturbed: {arguments.count / (time.perf_counter() - began):.1f} studies/s.")
        print("Largest worker in each quarter:", ", ".join(f"{peak / 1e9:.2f} GB" for peak in peaks))

        for third, stop in enumerate((signal.SIGINT, signal.SIGKILL), 1):
            with start(disturbed) as run:
                done = next(done for done, _ in watch(run, disturbed) if done > third * arguments.count / 3)
                run.send_signal(stop)
            if (disturbed / f"study_{arguments.count - 1:05}").exists():
                sys.exit(f"{stop.name} did not stop the run before its end.")
            print(f"{stop.name} after {done} studies.")
        start(disturbed).wait()

        tables = [{p.relative_to(out): p.read_bytes() for p in out.rglob("*.csv")} for out in (calm, disturbed)]
        with (calm / "summary.csv").open(newline="") as file:
            print(dict(Counter(row["cause"] or row["status"] for row in csv.DictReader(file))))
        if tables[0] != tables[1]:
            sys.exit("The tables differ.")
        print(f"All {len(tables[0])} tables are the same, byte for byte.")


if __name__ == "__main__":
    main()
