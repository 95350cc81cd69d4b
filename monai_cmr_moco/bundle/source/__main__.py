"""``python -m monai_cmr_moco.bundle.source`` writes ``bundles/`` again, after a change to the source or the weights."""

from monai_cmr_moco.bundle.source.configs import NAMES
from monai_cmr_moco.bundle.source.files import shipped_files, write_files
from monai_cmr_moco.segmentation.weights import shipped_bundles

if __name__ == "__main__":
    for name in NAMES:
        write_files(shipped_bundles() / name, shipped_files(shipped_bundles() / name))
