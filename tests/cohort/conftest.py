import pytest

from monai_cmr_moco import correct
from monai_cmr_moco.simulation import simulate_study

BROKEN = ("s03", "s17")


@pytest.fixture(scope="package")
def cohort(tmp_path_factory):
    """Label-only studies ``s00`` to ``s23``, of which one is truncated and one has no stack."""
    folder = tmp_path_factory.mktemp("cohort")
    for seed in range(24):
        simulate_study(seed, labels_only=True, spacing=(1.7, 2.0)).write(folder / f"s{seed:02}")
    stack = folder / "s03/lv_sa.nii.gz"
    stack.write_bytes(stack.read_bytes()[:600])
    (folder / "s17/lv_sa.nii.gz").unlink()
    return folder


@pytest.fixture(scope="package")
def undisturbed(cohort, tmp_path_factory):
    """The cohort's results from one run in this process."""
    output = tmp_path_factory.mktemp("undisturbed")
    correct(cohort, output, outputs="shifts", workers=0)
    return output


def tables(output):
    return {str(path.relative_to(output)): path.read_text() for path in output.glob("[!.]*/*.csv")} | {
        "summary": (output / "summary.csv").read_text()
    }
