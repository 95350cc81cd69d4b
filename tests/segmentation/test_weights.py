import json
import shutil
from dataclasses import replace

import pytest
import torch

from monai_cmr_moco.bundle.evaluation.scores import dice
from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.labels import BLOOD_POOL, RIGHT_VENTRICLE
from monai_cmr_moco.segmentation import Segmenter
from monai_cmr_moco.segmentation.weights import file_hash, load_network, shipped_bundles
from tests.segmentation.planes import network_inputs, simulated


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(shipped_bundles() / "la_4ch_seg", tmp_path / "mine")


def change_metadata(bundle, **changes):
    path = bundle / "metadata.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def change_bias(bundle, output, change):
    path = bundle / "models" / "model.pt"
    weights = torch.load(path)
    weights["c17.bias"][output] += change
    torch.save(weights, path)
    change_metadata(bundle, weights_sha256=file_hash(path))


def blind(bundle):
    """Give the bundle weights that find nothing."""
    change_bias(bundle, 0, 1000)


def test_own_weights_serve_their_view_and_the_shipped_ones_the_rest(copy):
    blind(copy)
    for folder in (copy, copy.parent):
        own = Segmenter(folder)
        assert [view for view, hashed in own.fingerprints.items() if hashed != Segmenter().fingerprints[view]] == [
            "4ch"
        ]
        assert [bool(labels.any()) for labels in own.segment(simulated()[0][-2:])] == [True, False]


def test_own_weights_for_one_ventricle_leave_the_other_to_the_shipped_ones(tmp_path):
    slices = simulated()[0][3:5]
    shipped = torch.cat(Segmenter().segment(slices))
    for name, own, other in (("sa_rv_seg", RIGHT_VENTRICLE, BLOOD_POOL), ("sa_seg", BLOOD_POOL, RIGHT_VENTRICLE)):
        bundle = shutil.copytree(shipped_bundles() / name, tmp_path / name)
        change_bias(bundle, *{"sa_rv_seg": (3, -1000), "sa_seg": (1, -9)}[name])
        labels = torch.cat(Segmenter(bundle).segment(slices))
        assert dice([shipped], [labels], own) < 0.9 < dice([shipped], [labels], other)


def test_the_shipped_networks_share_a_pass_and_a_batch():
    image = simulated()[0][-1]
    with network_inputs() as shapes:
        Segmenter().segment([replace(image, view=view) for view in ("2ch", "3ch", "4ch")])
    assert shapes[0][0] == 3
    with network_inputs() as shapes:
        assert RIGHT_VENTRICLE in Segmenter().segment(simulated()[0][3:6])[0]
    assert [shape[0] for shape in shapes] == [1, 3]  # the coarse look and the windows


def test_a_folder_without_a_bundle_or_with_two_for_a_view_is_refused(copy):
    for folder in (copy / "docs", copy / "missing"):
        with pytest.raises(MocoError, match="holds none"):
            Segmenter(folder)
    shutil.copytree(copy, copy.with_name("other"))
    with pytest.raises(MocoError, match="both for the 4ch view"):
        Segmenter(copy.parent)


def test_weights_must_be_what_the_metadata_says(copy):
    path = copy / "models" / "model.pt"
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(MocoError, match="weights_sha256"):
        load_network(copy)
    change_metadata(copy, weights_sha256=file_hash(path))
    with pytest.raises(MocoError, match="cannot be read"):
        load_network(copy)
    change_metadata(copy, weights_format=2)
    with pytest.raises(MocoError, match="weights_format 2"):
        load_network(copy)
