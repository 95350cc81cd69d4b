"""The bundles' metadata, in the model zoo's schema."""

from typing import Any

from monai_cmr_moco import __version__
from monai_cmr_moco.core.views import View
from monai_cmr_moco.segmentation.weights import WEIGHTS_FORMAT

Metadata = dict[str, Any]

VIEW_NAMES: dict[View, str] = {
    "sa": "short-axis",
    "2ch": "two-chamber",
    "3ch": "three-chamber",
    "4ch": "four-chamber",
}

_SHARED: Metadata = {
    "schema": "https://github.com/Project-MONAI/MONAI-extra-test-data/releases/download/0.8.1/meta_schema_20240725.json",
    "version": __version__,
    "changelog": {"0.1.0": "First release."},
    "monai_version": "1.6.0",
    "pytorch_version": "2.8.0",
    "numpy_version": "1.26.0",
    "required_packages_version": {"monai_cmr_moco": __version__, "pytorch-ignite": "0.5.0", "nibabel": "5.2.0"},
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


def _tensor(kind: str, form: str, shape: list, value_range: list[int], channels: list[str]) -> Metadata:
    return {
        "type": kind,
        "format": form,
        "modality": "MR",
        "num_channels": len(channels),
        "spatial_shape": shape,
        "dtype": "float32",
        "value_range": value_range,
        "is_patch_data": False,
        "channel_def": {str(index): name for index, name in enumerate(channels)},
    }


def segmentation_metadata(view: View, weights_sha256: str, data_source: str, scores: dict[str, float]) -> Metadata:
    classes = ["background", "blood pool", "myocardium"]
    return {
        **_SHARED,
        "name": f"Left ventricle segmentation in {VIEW_NAMES[view]} cine MRI",
        "task": f"Segment the left ventricle in {VIEW_NAMES[view]} cine MRI",
        "description": "The 17-layer FCN of Sinclair et al. (2017), which labels the blood pool and the myocardium.",
        "data_source": data_source,
        "image_classes": "One slice at 1.8 mm, with its 1st to 99th percentile scaled to 0-1 and clipped.",
        "label_classes": "0 background, 1 blood pool, 2 myocardium",
        "pred_classes": "Three channels of logits: background, blood pool, myocardium",
        "eval_metrics": scores,
        "view": view,
        "weights_format": WEIGHTS_FORMAT,
        "weights_sha256": weights_sha256,
        "network_data_format": {
            "inputs": {"image": _tensor("image", "magnitude", [224, 224], [0, 1], ["image"])},
            "outputs": {"pred": _tensor("image", "segmentation", [224, 224], [], classes)},
        },
    }


def correction_metadata() -> Metadata:
    return {
        **_SHARED,
        "name": "Breath-hold motion correction of cine MRI",
        "task": "Align the short-axis and long-axis planes of a cardiac cine study",
        "description": "Segments the left ventricle in every plane, and finds the translations that make them agree.",
        "data_source": "This bundle has no weights of its own. It uses the four segmentation bundles.",
        "network_data_format": {
            "inputs": {"image": _tensor("image", "magnitude", ["*", "*", "*"], [], ["cine"])},
            "outputs": {"pred": _tensor("tuples", "points", ["*"], [], ["right, mm", "anterior, mm", "superior, mm"])},
        },
    }
