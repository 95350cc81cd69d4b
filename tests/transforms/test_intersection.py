import torch
from monai.data import MetaTensor
from monai.transforms import AsDiscreted, Orientation, Orientationd

from monai_cmr_moco.transforms import PlaneIntersection, PlaneIntersectiond
from monai_cmr_moco.transforms.keys import LABEL_KEYS as KEYS


def test_a_crossing_plane_leaves_its_own_values_on_one_line():
    pose = torch.eye(4, dtype=torch.float64)
    pose[:3, :3] = torch.linalg.matrix_exp(torch.tensor([[0, 0.3, -0.5], [-0.3, 0, 0.8], [0.5, -0.8, 0]]).double())
    flat = torch.diag(torch.tensor([1.0, 2, 8, 1])).double()
    # Upright along the target's first axis at y = 6 mm, with its own row 2 in the target.
    upright = torch.tensor([[1.0, 0, 0, 0], [0, 0, -6, 6], [0, 3, 0, -6], [0, 0, 0, 1]]).double()
    values = torch.arange(100, 135).view(1, 7, 5, 1)
    target = MetaTensor(torch.zeros(1, 9, 8, 1), affine=pose @ flat)

    labels, mask = PlaneIntersection()(target, [MetaTensor(values, affine=pose @ upright)])

    expected = torch.zeros(1, 9, 8, 1, dtype=torch.long)
    expected[0, :7, 3] = values[0, :, 2]
    assert torch.equal(labels, expected)
    assert torch.equal(mask, expected > 0)
    assert torch.equal(labels.affine, target.affine)


def test_one_hot_labels_give_a_one_hot_result(labels):
    plain, hot = PlaneIntersectiond()(labels), PlaneIntersectiond()(AsDiscreted(KEYS, to_onehot=3)(labels))
    assert set(plain["lv_sa_intersection"].unique().tolist()) == {0, 1, 2}
    assert torch.equal(hot["lv_sa_intersection"].argmax(0, keepdim=True), plain["lv_sa_intersection"].long())
    assert torch.equal(hot["lv_sa_intersection"].sum(0, keepdim=True).bool(), plain["lv_sa_mask"])


def test_the_result_follows_the_targets_orientation(labels):
    expected = Orientation("SAR", labels=None)(PlaneIntersectiond()(labels)["lv_sa_intersection"])
    found = PlaneIntersectiond()(Orientationd(KEYS, "SAR", labels=None)(labels))["lv_sa_intersection"]
    assert (found != expected).sum() <= 0.002 * (expected > 0).sum()
