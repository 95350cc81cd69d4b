import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from monai_cmr_moco.cli import main

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # for tests that import ONNX Runtime before the package does

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public reference data."""
    if not os.environ.get("CMR_MOCO_DATA"):
        pytest.skip("CMR_MOCO_DATA is not set, so there is no real data to test on")
    return Path(os.environ["CMR_MOCO_DATA"]).resolve()


@dataclass
class Finished:
    code: int
    text: str


@pytest.fixture
def cmr_moco(capsys):
    """Runs the command in this process, and returns its exit code and all that it printed."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        return Finished(stop.value.code or 0, printed.out + printed.err)

    return run
