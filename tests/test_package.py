"""The wheel takes every file in the package's folders, so a stray one would reach each user."""

from pathlib import Path

import monai_cmr_moco
from monai_cmr_moco.segmentation.weights import shipped_bundles


def test_the_only_large_files_are_the_networks_weights():
    folders = Path(monai_cmr_moco.__file__).parent, shipped_bundles()
    large = {path.name for folder in folders for path in folder.rglob("*") if path.stat().st_size > 1e6}
    assert large == {"model.pt"}
