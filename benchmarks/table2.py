"""The paper's Table 2 on two simulated sets and, if CMR_MOCO_DATA is set, on the real study.

python -m benchmarks.table2 [--count 20] [--output FOLDER]
"""

import argparse
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from monai_cmr_moco.comparison import compare_sets
from monai_cmr_moco.simulation import DISEASES, Breathing, simulate_study

# Each set has its own subjects, as in the paper.
SETS = {
    "Still (simulated)": (1000, Breathing(0)),
    "Moving (simulated)": (2000, Breathing(4, rotation_degrees=1.2)),
}
HEARTS = (None,) * 7 + DISEASES


def write_set(folder: Path, count: int, first_seed: int, breathing: Breathing) -> Path:
    for number in range(count):
        simulated = simulate_study(
            first_seed + number,
            breathing=breathing,
            shape=(208, 210),
            disease=HEARTS[number % len(HEARTS)],
            label_noise_mm=0.7,
        )
        simulated.write(folder / simulated.study.name, labels=True, truth=True)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=20, help="studies in each simulated set")
    parser.add_argument("--output", type=Path, help="a new folder in which to keep the tables and plots")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        sets = {name: write_set(Path(scratch, name), arguments.count, *recipe) for name, recipe in SETS.items()}
        if data := os.environ.get("CMR_MOCO_DATA"):
            sets["Real"] = Path(data, "studies", "siemens_full")
        else:
            print("CMR_MOCO_DATA is not set, so the real study is skipped.", file=sys.stderr)
        comparison = compare_sets(sets, arguments.output or Path(scratch, "comparison"))
    print(comparison.markdown())
    if comparison.failures:
        sys.exit("\n".join(comparison.failures))


if __name__ == "__main__":
    main()
