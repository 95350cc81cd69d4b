import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from monai import transforms as stock
from monai.data import DataLoader, Dataset, MetaTensor, decollate_batch

from monai_cmr_moco import MocoError
from monai_cmr_moco.alignment import align
from monai_cmr_moco.transforms import ApplyShiftsd, JointAlign, JointAlignd, MultiplanarAlign, MultiplanarAlignd
from monai_cmr_moco.transforms.keys import LABEL_KEYS as KEYS

ALIGNERS = [(JointAlignd, "joint"), (MultiplanarAlignd, "ssd")]


def by_plane(shifts):
    return dict(zip(zip(shifts["view"], shifts["slice"].tolist(), strict=True), shifts["shift"], strict=True))


def largest_difference(found, expected):
    found, expected = by_plane(found), by_plane(expected)
    return max((found[plane] - expected[plane]).norm() for plane in found)


@pytest.mark.parametrize(("transform", "method"), ALIGNERS)
def test_gives_the_aligners_shifts(simulated, labels, transform, method):
    shifts = transform()(labels)["shifts"]
    torch.testing.assert_close(shifts["shift"], align(simulated.sections(), method).shifts, atol=0.01, rtol=0)
    assert shifts["view"] == ["sa"] * 10 + ["2ch", "3ch", "4ch"]
    assert shifts["slice"].tolist() == [*range(10), 0, 0, 0]
    assert simulated.errors(shifts["shift"]).in_plane.mean() < 0.6 * simulated.errors().in_plane.mean()


@pytest.mark.parametrize(("array", "dictionary"), [(JointAlign, JointAlignd), (MultiplanarAlign, MultiplanarAlignd)])
def test_array_and_dictionary_forms_agree(labels, array, dictionary):
    pipeline = stock.Compose([array()], map_items=False)
    assert torch.equal(pipeline([labels[key] for key in KEYS])["shift"], dictionary()(labels)["shifts"]["shift"])


@pytest.mark.parametrize(
    ("change", "tolerance_mm"),
    [
        (stock.Orientationd(KEYS, "RAS", labels=None), 0.02),
        (stock.Orientationd(KEYS, "ILP", labels=None), 0.02),
        (stock.Rotate90d(KEYS, spatial_axes=(0, 2)), 0.02),
        (stock.CenterSpatialCropd(KEYS, (104, 90, -1)), 0.02),
        (stock.SpatialPadd(KEYS, (140, 131, -1)), 0.02),
        (stock.CropForegroundd("lv_sa", "lv_sa", margin=(4, 4, 0)), 0.02),
        (stock.AsDiscreted(KEYS, to_onehot=3), 0),
        (stock.CastToTyped(KEYS, torch.int16), 0),
    ],
    ids=lambda value: type(value).__name__,
)
def test_stock_transforms_leave_the_shifts(labels, change, tolerance_mm):
    expected = JointAlignd()(labels)["shifts"]
    assert largest_difference(JointAlignd()(change(labels))["shifts"], expected) <= tolerance_mm


@pytest.mark.parametrize(("transform", "limit_mm"), [(JointAlignd, 0.5), (MultiplanarAlignd, 1.6)])
@pytest.mark.parametrize("pixel_mm", [0.9, 2.0])
def test_in_plane_resampling_keeps_the_result_right(simulated, labels, transform, limit_mm, pixel_mm):
    resampled = stock.Spacingd(KEYS, (pixel_mm, pixel_mm, -1), mode="nearest")(labels)
    assert np.median(simulated.errors(transform()(resampled)["shifts"]["shift"]).in_plane) < limit_mm


@settings(max_examples=8)
@given(order=st.permutations(range(3)), flips=st.sets(st.integers(0, 2), min_size=1))
def test_any_storage_order_leaves_the_shifts(label_files, order, flips):
    labels = stock.LoadImaged(KEYS, ensure_channel_first=True)(label_files)
    codes = "".join("RAS"[axis] for axis in order)
    change = stock.Compose([stock.Orientationd(KEYS, codes, labels=None), stock.Flipd(KEYS, sorted(flips))])
    assert largest_difference(JointAlignd()(change(labels))["shifts"], JointAlignd()(labels)["shifts"]) < 0.02


@pytest.mark.parametrize(
    "blend",
    [
        stock.Spacingd("lv_sa", (1.5, 1.5, 1.5), mode="nearest"),
        stock.Spacingd("lv_sa", (1.5, 1.5, 8), mode="nearest"),
        stock.Resized("lv_sa", (120, 100, 16), mode="nearest"),
        stock.Rotated("lv_sa", (0.1, 0, 0), mode="nearest"),
    ],
    ids=["isotropic", "thinner", "resized", "tilted"],
)
@pytest.mark.parametrize("from_reader", [True, False])
def test_a_blended_stack_is_refused(labels, blend, from_reader):
    if not from_reader:
        labels["lv_sa"] = MetaTensor(labels["lv_sa"].as_tensor(), affine=labels["lv_sa"].affine)
    with pytest.raises(MocoError, match="lv_sa was resampled across its slices"):
        JointAlignd()(blend(labels))


def test_further_classes_must_be_named(labels):
    acdc = stock.MapLabelValued(KEYS, [1], [3])(labels)
    acdc["lv_sa"][:, :9, :9] = 1
    with pytest.raises(MocoError, match="blood_pool="):
        JointAlignd()(acdc)
    expected = JointAlignd()(labels)["shifts"]
    for form in (acdc, stock.AsDiscreted(KEYS, to_onehot=4)(acdc)):
        assert largest_difference(JointAlignd(blood_pool=3, myocardium=2)(form)["shifts"], expected) == 0


def test_views_come_from_the_argument_when_nothing_else_names_them(labels):
    bare = [MetaTensor(labels[key].as_tensor(), affine=labels[key].affine) for key in ("lv_la_4ch", "lv_sa")]
    with pytest.raises(MocoError, match="views="):
        JointAlign()(bare)
    assert JointAlign(views=["4ch", "sa"])(bare)["view"] == ["4ch"] + ["sa"] * 10


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda label: label.as_tensor(), "no geometry"),
        (lambda label: MetaTensor(label.as_tensor()), "no geometry"),
        (stock.SqueezeDim(-1, update_meta=False), "keep a single plane"),
        (stock.GaussianSmooth(1), "not whole"),
        (lambda label: stock.AsDiscrete(to_onehot=3)(label)[1:], "background channel"),
    ],
)
def test_bad_tensors_are_refused(labels, spoil, message):
    with pytest.raises(MocoError, match=f"lv_la_2ch .*{message}"):
        JointAlignd()(labels | {"lv_la_2ch": spoil(labels["lv_la_2ch"])})


def test_a_missing_key_is_an_error_only_when_asked_for(labels):
    del labels["lv_la_3ch"]
    assert "3ch" not in JointAlignd()(labels)["shifts"]["view"]
    with pytest.raises(KeyError, match="lv_la_3ch"):
        JointAlignd(KEYS)(labels)


def test_runs_in_a_data_loader_with_workers(label_files):
    pipeline = stock.Compose([stock.LoadImaged(KEYS, ensure_channel_first=True), JointAlignd(), ApplyShiftsd()])
    expected = pipeline(label_files)
    [batch] = DataLoader(Dataset([label_files] * 2, pipeline), batch_size=2, num_workers=1)
    for study in decollate_batch(batch):
        assert study["shifts"]["view"] == expected["shifts"]["view"]
        torch.testing.assert_close(study["shifts"]["shift"], expected["shifts"]["shift"])
        assert torch.equal(study["lv_sa"], expected["lv_sa"])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(("transform", "method"), ALIGNERS)
def test_cuda_agrees_with_the_cpu(labels, transform, method):
    found = ApplyShiftsd()(transform()(stock.ToDeviced(KEYS, "cuda")(labels)))
    assert found["shifts"]["shift"].is_cuda
    assert found["lv_sa"].is_cuda
    torch.testing.assert_close(
        found["shifts"]["shift"].cpu(), transform()(labels)["shifts"]["shift"], atol=0.02, rtol=0
    )


def test_labels_that_a_files_slope_has_scaled_are_labels(labels):
    scaled = {key: labels[key] * 1.000015 + 1e-6 for key in KEYS}
    found, expected = (ApplyShiftsd()(JointAlignd()(each)) for each in (scaled, labels))
    assert torch.equal(found["shifts"]["shift"], expected["shifts"]["shift"])
    assert len(found["lv_sa"].unique()) <= 4
    assert torch.equal(found["lv_sa"].round(), expected["lv_sa"])


def test_a_stack_alone_is_aligned_in_its_own_axes_too(labels):
    stack = labels["lv_sa"]
    spacing = stack.affine[:3, :3].norm(dim=0)
    unplaced = MetaTensor(stack.as_tensor(), affine=torch.diag(torch.cat([spacing, torch.ones(1)])))
    placed, own = JointAlign()([stack]), JointAlign(views=["sa"])([unplaced])
    assert placed["shift"].norm(dim=1).mean() > 1
    assert "stack_only" in [notice["code"] for notice in own["notices"]]
    assert (placed["shift"] @ (stack.affine[:3, :3] / spacing) - own["shift"]).norm(dim=1).mean() < 1
