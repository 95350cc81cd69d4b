"""The bundles' metadata, in the model zoo's schema."""

from typing import Any

from monai_cmr_moco import __version__
from monai_cmr_moco.bundle.targets import TARGETS
from monai_cmr_moco.segmentation.weights import WEIGHTS_FORMAT, Task

Metadata = dict[str, Any]

_SHARED: Metadata = {
    "schema": "https://github.com/Project-MONAI/MONAI-extra-test-data/releases/download/0.8.1/meta_schema_20240725.json",
    "version": __version__,
    "changelog": {
        "0.1.0": "First release.",
        __version__: "One network for all views, hardened against artefacts, with an output for the right ventricle.",
    },
    # The zoo installs exactly these versions.
    "monai_version": "1.6.2",
    "pytorch_version": "2.13.0",
    "numpy_version": "2.2.6",
    "required_packages_version": {"monai_cmr_moco": __version__, "pytorch-ignite": "0.5.5", "nibabel": "5.3.2"},
    "weights_format": WEIGHTS_FORMAT,
    "authors": "The monai_cmr_moco contributors",
    "copyright": "Copyright (c) the monai_cmr_moco contributors",
    "data_type": "dicom, nibabel",
    "intended_use": "Research only. This is not a medical device.",
    "references": [
        "Sinclair M. et al., MICCAI 2017: the network and the segmentation-based registration.",
        "Bernard O. et al., IEEE Transactions on Medical Imaging 37(11):2514-2525, 2018. doi:10.1109/TMI.2018.2837502",
        "Radau P. et al., 2009: the Sunnybrook Cardiac Data.",
    ],
}


def _tensor(form: str, value_range: list[int], channels: list[str]) -> Metadata:
    return {
        "type": "image",
        "format": form,
        "modality": "MR",
        "num_channels": len(channels),
        "spatial_shape": [224, 224],
        "dtype": "float32",
        "value_range": value_range,
        "is_patch_data": False,
        "channel_def": {str(index): name for index, name in enumerate(channels)},
    }


def _network(right_ventricle: bool, weights_sha256: str) -> Metadata:
    classes = ["background", "blood pool", "myocardium", "right ventricle"][: 3 + right_ventricle]
    return {
        "image_classes": "One slice at 1.8 mm, with its 1st to 99th percentile scaled to 0-1 and clipped.",
        "label_classes": ", ".join(f"{value} {name}" for value, name in enumerate(classes)),
        "pred_classes": "Logits of background, blood pool and myocardium, for a softmax"
        + "; then that of the right ventricle, for a sigmoid" * right_ventricle,
        "weights_sha256": weights_sha256,
        "network_data_format": {
            "inputs": {"image": _tensor("magnitude", [0, 1], ["image"])},
            "outputs": {"pred": _tensor("segmentation", [], classes)},
        },
    }


def segmentation_metadata(task: Task, weights_sha256: str, data_source: str, scores: dict[str, float]) -> Metadata:
    target = TARGETS[task]
    return {
        **_SHARED,
        "name": f"{target.structure.capitalize()} segmentation in {target.view_name} cine MRI",
        "task": f"Segment the {target.structure} in {target.view_name} cine MRI",
        "description": f"The 17-layer FCN of Sinclair et al. (2017), which labels the {target.structure}.",
        "data_source": data_source,
        "eval_metrics": scores,
        "view": task,
        **_network(task == "sa_rv", weights_sha256),
    }


def correction_metadata(weights_sha256: str, data_source: str) -> Metadata:
    return {
        **_SHARED,
        "name": "Breath-hold motion correction of cine MRI",
        "task": "Align the planes of a cardiac cine study, and measure the ventricles",
        "description": "Segments the left ventricle in every plane, and finds the translations that make them agree.",
        "data_source": data_source,
        **_network(True, weights_sha256),
    }
