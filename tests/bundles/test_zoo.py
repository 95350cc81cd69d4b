"""What the MONAI model zoo asks of a bundle."""

import json
import re
import shutil
from importlib.metadata import requires
from zipfile import ZipFile

import monai.bundle
import onnxruntime
import pytest
import torch
from packaging.requirements import Requirement

from monai_cmr_moco.bundle.source.configs import NAMES, TASK_OF
from monai_cmr_moco.bundle.source.files import shipped_files
from monai_cmr_moco.segmentation import FCN
from monai_cmr_moco.segmentation.canvas import standardize, zero_pad
from tests.bundles.running import BUNDLES, run, voxels
from tests.segmentation.planes import simulated


def paths_of(name):
    configs = BUNDLES / name / "configs"
    return {"config_file": str(configs / "inference.json"), "meta_file": str(configs / "metadata.json")}


def weights_of(name):
    return torch.load(BUNDLES / name / "models" / "model.pt")


def canvas_and_logits(name):
    stack = [image for image in simulated()[0] if image.view == "sa"]
    canvas = zero_pad(standardize(stack[len(stack) // 2])).pixels[None]
    network = FCN(right_ventricle=name in ("sa_rv_seg", "moco")).eval()
    network.load_state_dict(weights_of(name))
    with torch.no_grad():
        logits = network(canvas)
    assert logits.argmax(1).any()
    return canvas, logits


@pytest.mark.parametrize("name", NAMES)
def test_the_files_are_what_the_source_gives(name):
    for path, text in shipped_files(BUNDLES / name).items():
        assert (BUNDLES / name / path).read_text("utf-8") == text, "run python -m monai_cmr_moco.bundle.source"


@pytest.mark.parametrize("name", NAMES)
def test_the_folder_has_what_the_zoo_looks_for_and_no_links(name):
    for path in ("LICENSE", "configs/metadata.json", "configs/inference.json", "models/model.pt"):
        assert (BUNDLES / name / path).is_file()
    assert not any(path.is_symlink() for path in (BUNDLES / name).rglob("*"))
    metadata = json.loads((BUNDLES / name / "configs" / "metadata.json").read_text())
    assert metadata["version"] in metadata["changelog"]


def test_the_versions_that_the_zoo_installs_meet_the_packages_requirements():
    metadata = json.loads((BUNDLES / "moco" / "metadata.json").read_text())
    pins = {
        "monai": metadata["monai_version"],
        "torch": metadata["pytorch_version"],
        "numpy": metadata["numpy_version"],
    }
    pins |= metadata["required_packages_version"]
    assert all(re.fullmatch(r"\d+\.\d+\.\d+", version) for version in pins.values())
    required = {each.name: each.specifier for each in map(Requirement, requires("monai_cmr_moco"))}
    assert all(pins[name] in required[name] for name in pins.keys() - {"monai_cmr_moco"})


@pytest.mark.parametrize("name", NAMES)
def test_the_metadata_fits_the_schema(data, name):
    (schema,) = (data / "monai").glob("meta_schema_*.json")
    assert json.loads((BUNDLES / name / "metadata.json").read_text())["schema"].endswith(schema.name)
    monai.bundle.verify_metadata(meta_file=paths_of(name)["meta_file"], filepath=str(schema))


@pytest.mark.parametrize("name", NAMES)
def test_the_configs_have_the_zoos_properties(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    inference = monai.bundle.create_workflow(**paths_of(name), logging_file=False, workflow_type="infer")
    assert inference.check_properties() == []
    if name in TASK_OF:
        training = monai.bundle.create_workflow(
            config_file=str(BUNDLES / name / "configs" / "train.json"), logging_file=False
        )
        assert training.check_properties() == []


def export_of(name):
    return {"net_id": "network_def", "ckpt_file": str(BUNDLES / name / "models" / "model.pt"), **paths_of(name)}


@pytest.mark.parametrize("name", NAMES)
def test_the_network_has_the_stated_shapes_and_exports_to_torchscript(name, tmp_path):
    root = str(BUNDLES / name)
    monai.bundle.verify_net_in_out(net_id="network_def", device="cpu", bundle_root=root, **paths_of(name))
    canvas, logits = canvas_and_logits(name)
    monai.bundle.ckpt_export(filepath=str(tmp_path / "model.ts"), bundle_root=root, **export_of(name))
    torch.testing.assert_close(torch.jit.load(tmp_path / "model.ts")(canvas), logits, atol=1e-3, rtol=0)


def test_the_network_exports_to_onnx(tmp_path):
    canvas, logits = canvas_and_logits("sa_rv_seg")
    monai.bundle.onnx_export(filepath=str(tmp_path / "model.onnx"), use_trace=True, **export_of("sa_rv_seg"))
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx", providers=["CPUExecutionProvider"])
    (exported,) = session.run(None, {session.get_inputs()[0].name: canvas.numpy()})
    assert (exported.argmax(1) == logits.argmax(1).numpy()).all()


@pytest.mark.parametrize("name", NAMES)
def test_all_bundles_hold_one_network_in_half_precision(name):
    whole, weights = weights_of("moco"), weights_of(name)
    assert {value.dtype for value in weights.values()} == {torch.half, torch.long}
    for key, value in weights.items():
        assert torch.equal(value, whole[key][: len(value)] if key.startswith("c17") else whole[key])


def test_an_unpacked_archive_loads_and_runs_elsewhere(cmr_moco, labelled, tmp_path):
    source = shutil.copytree(BUNDLES / "la_4ch_seg", tmp_path / "mine")
    (source / "training").mkdir()
    (source / "training" / "cases.csv").write_text("names of subjects")
    assert cmr_moco("pack", source, "-o", tmp_path).code == 0
    with ZipFile(next(tmp_path.glob("mine_v*.zip"))) as archive:
        archive.extractall(tmp_path / "zoo")
        names = {name.removeprefix("mine/") for name in archive.namelist()}
    assert names >= {"LICENSE", "docs/README.md", "docs/data_license.txt", "configs/metadata.json", "models/model.pt"}
    assert "training/cases.csv" not in names
    shutil.rmtree(source)

    network = monai.bundle.load("mine", bundle_dir=tmp_path / "zoo", device="cpu").eval()
    canvas, logits = canvas_and_logits("la_4ch_seg")
    torch.testing.assert_close(network(canvas), logits)
    run(tmp_path / "zoo/mine/configs/inference.json", dataset_dir=labelled / "subject0", output_dir=tmp_path)
    assert voxels(tmp_path / "subject0" / "lv_la_4ch.nii.gz").any()


def test_a_shipped_bundle_is_packed_by_name_and_a_folder_of_something_else_is_not(cmr_moco, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cmr_moco("pack", "moco").code == 0
    with ZipFile(next(tmp_path.glob("moco_v*.zip"))) as archive:
        assert "moco/configs/inference.json" in archive.namelist()
    refusal = cmr_moco("pack", tmp_path)
    assert refusal.code == 1
    assert "is not a bundle" in refusal.text
