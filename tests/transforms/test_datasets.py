import monai
import pytest
import torch
from monai import transforms as stock
from monai.data import DataLoader, Dataset, PersistentDataset, decollate_batch

from monai_cmr_moco import MocoError
from monai_cmr_moco.simulation import simulate_study
from monai_cmr_moco.transforms import ApplyShiftsd, FitVentricled, JointAlignd, LoadStudyd, RandBreathHoldd
from monai_cmr_moco.transforms.keys import LABEL_KEYS as KEYS


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """Two studies that differ in their numbers of slices, pixels and frames."""
    folder = tmp_path_factory.mktemp("cohort")
    sizes = [{"slices": 8, "shape": (96, 90), "frames": 1}, {"slices": 9, "shape": (90, 100), "frames": 1}]
    studies = [simulate_study(seed, labels_only=True, **size) for seed, size in enumerate(sizes)]
    return [{"study": str(study.write(folder / str(n)))} for n, study in enumerate(studies)]


def assert_same_shifts(found, expected):
    assert (found["view"], found["notices"]) == (expected["view"], expected["notices"])
    assert torch.equal(found["shift"], expected["shift"])


@pytest.mark.parametrize("cached", [False, True])
def test_studies_of_different_sizes_share_a_batch(cohort, tmp_path, cached):
    steps = [
        LoadStudyd(),
        JointAlignd(),
        FitVentricled(),
        ApplyShiftsd(),
        stock.ResizeWithPadOrCropd(KEYS, (96, 96, 9)),
    ]
    expected = [stock.Compose(steps)(study) for study in cohort]
    dataset = Dataset(cohort, stock.Compose(steps))
    if cached:
        dataset = PersistentDataset(cohort, stock.Compose(steps), tmp_path, track_meta=True, weights_only=False)
        list(dataset)
    [batch] = DataLoader(dataset, batch_size=2)
    assert batch["lv_sa"].shape == (2, 1, 96, 96, 9)
    assert [len(shift) for shift in batch["shifts"]["shift"]] == [11, 12]
    for study, alone in zip(decollate_batch(batch), expected, strict=True):
        assert_same_shifts(study["shifts"], alone["shifts"])
        assert study["ventricle"].measures == alone["ventricle"].measures


@pytest.mark.skipif(monai.__version__ == "1.6.0", reason="it refuses track_meta unless weights_only is off")
@pytest.mark.filterwarnings("error:Corrupt cache")
def test_a_persistent_dataset_needs_only_to_track_metadata(cohort, tmp_path):
    def twice(**settings):
        pipeline = stock.Compose([LoadStudyd(), JointAlignd(), ApplyShiftsd(), RandBreathHoldd(prob=0)])
        dataset = PersistentDataset(cohort, pipeline, tmp_path / str(len(settings)), **settings)
        return dataset[0], dataset[0]

    first, again = twice(track_meta=True)
    assert_same_shifts(again["shifts"], first["shifts"])
    assert torch.equal(again["lv_la_4ch"].affine, first["lv_la_4ch"].affine)
    with pytest.raises(RuntimeError) as raised:
        twice()
    assert isinstance(raised.value.__cause__, MocoError)
    assert "track_meta=True" in str(raised.value.__cause__)
