"""What the MONAI model zoo asks of a bundle."""

import json
import shutil
from zipfile import ZipFile

import monai.bundle
import onnxruntime
import pytest
import torch

from monai_cmr_moco.bundle.source.configs import NAMES, VIEW_OF
from monai_cmr_moco.bundle.source.files import shipped_files
from monai_cmr_moco.segmentation.canvas import standardize, zero_pad
from monai_cmr_moco.segmentation.weights import load_network
from tests.bundles.running import BUNDLES, run, voxels
from tests.segmentation.planes import simulated


def paths_of(name):
    configs = BUNDLES / name / "configs"
    return {"config_file": str(configs / "inference.json"), "meta_file": str(configs / "metadata.json")}


def canvas_and_logits(name):
    image = [image for image in simulated()[0] if image.view == VIEW_OF[name]]
    canvas = zero_pad(standardize(image[len(image) // 2])).pixels[None]
    with torch.no_grad():
        logits = load_network(BUNDLES / name)(canvas)
    assert logits.argmax(1).any()
    return canvas, logits


@pytest.mark.parametrize("name", NAMES)
def test_the_files_are_what_the_source_gives(name):
    configs, documents = shipped_files(BUNDLES / name)
    for path, text in (configs | documents | {f"configs/{file}": text for file, text in configs.items()}).items():
        assert (BUNDLES / name / path).read_text("utf-8") == text, "run python -m monai_cmr_moco.bundle.source"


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
    if name in VIEW_OF:
        training = monai.bundle.create_workflow(
            config_file=str(BUNDLES / name / "configs" / "train.json"), logging_file=False
        )
        assert training.check_properties() == []


@pytest.mark.parametrize("name", VIEW_OF)
def test_the_network_is_verified_and_exports_with_the_same_labels(name, tmp_path):
    monai.bundle.verify_net_in_out(net_id="network_def", device="cpu", **paths_of(name))
    export = {"net_id": "network_def", "ckpt_file": str(BUNDLES / name / "models" / "model.pt"), **paths_of(name)}
    canvas, logits = canvas_and_logits(name)

    monai.bundle.ckpt_export(filepath=str(tmp_path / "model.ts"), **export)
    torch.testing.assert_close(torch.jit.load(tmp_path / "model.ts")(canvas), logits, atol=1e-3, rtol=0)

    monai.bundle.onnx_export(filepath=str(tmp_path / "model.onnx"), use_trace=True, **export)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx", providers=["CPUExecutionProvider"])
    (exported,) = session.run(None, {session.get_inputs()[0].name: canvas.numpy()})
    assert (exported.argmax(1) == logits.argmax(1).numpy()).all()


@pytest.mark.parametrize("name", VIEW_OF)
def test_the_weights_are_a_bare_state_dict_in_half_precision(name):
    assert {value.dtype for value in torch.load(BUNDLES / name / "models" / "model.pt").values()} == {
        torch.half,
        torch.long,
    }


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
