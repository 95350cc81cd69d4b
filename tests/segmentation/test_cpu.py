from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import torch

from monai_cmr_moco.segmentation import Segmenter
from monai_cmr_moco.segmentation.cpu import cores_for, map_on_cores
from monai_cmr_moco.segmentation.predictor import isolated_arithmetic
from tests.segmentation.planes import same, simulated


@pytest.fixture(autouse=True)
def four_threads():
    threads = torch.get_num_threads()
    torch.set_num_threads(4)
    yield
    torch.set_num_threads(threads)


@pytest.mark.parametrize(("batches", "threads"), [(0, 4), (1, 4), (2, 2), (9, 1)])
def test_batches_share_the_threads_and_keep_their_order(batches, threads):
    results = map_on_cores(lambda batch: (batch, torch.get_num_threads()), range(batches), 4)
    assert results == [(batch, threads) for batch in range(batches)]


@pytest.mark.parametrize(("pixels", "threads"), [(13 * 208 * 210, 1), (650 * 208 * 210, 4)])
def test_only_a_large_job_keeps_the_threads_between_its_batches(pixels, threads):
    with cores_for(pixels) as cores:
        assert map_on_cores(lambda _: torch.get_num_threads(), range(2), cores) == [2, 2]
        assert torch.get_num_threads() == threads


def test_the_callers_thread_count_survives_even_a_failure():
    with pytest.raises(ZeroDivisionError), cores_for(pixels=1) as cores:
        map_on_cores(lambda batch: 1 / batch, range(9), cores)
    with ThreadPoolExecutor(1) as later:
        assert torch.get_num_threads() == later.submit(torch.get_num_threads).result() == 4


def test_calls_that_overlap_leave_the_callers_settings(request):
    request.addfinalizer(lambda: setattr(torch.backends.cuda.matmul, "fp32_precision", "none"))
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    first, second = ExitStack(), ExitStack()
    for call in (first, second):
        call.enter_context(isolated_arithmetic(torch.device("cpu")))
    with cores_for(pixels=1), ThreadPoolExecutor(1) as meanwhile:
        assert meanwhile.submit(torch.get_num_threads).result() == 4
    first.close()
    assert torch.backends.cuda.matmul.fp32_precision == "ieee"
    second.close()
    assert torch.backends.cuda.matmul.fp32_precision == "tf32"


def test_labels_do_not_depend_on_the_thread_count():
    images = simulated()[0]
    with torch.autocast("cpu"):
        side_by_side = Segmenter().segment(images)
    torch.set_num_threads(1)
    assert same(side_by_side, Segmenter().segment(images))
