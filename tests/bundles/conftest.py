import pytest

from monai_cmr_moco.simulation import simulate_study


@pytest.fixture(scope="session")
def labelled(tmp_path_factory):
    """A folder of five studies with images and labels in three frames. Tests leave it as it is."""
    folder = tmp_path_factory.mktemp("labelled")
    for seed in range(5):
        study = simulate_study(seed, frames=3, views=("sa", "4ch"), slices=6, shape=(120, 96), spacing=(1.5, 1.9))
        study.write(folder / f"subject{seed}", labels=True)
    return folder
