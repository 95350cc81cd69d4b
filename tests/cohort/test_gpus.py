"""Sharing GPUs between workers, with stand-ins for the GPUs."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from monai_cmr_moco import MocoError, StudyError, correct
from monai_cmr_moco.cohort import cluster, serve
from monai_cmr_moco.cohort.gpus import GpuPool
from monai_cmr_moco.core.devices import list_devices
from monai_cmr_moco.io import find_studies, read_study
from monai_cmr_moco.pipeline import batches
from monai_cmr_moco.pipeline.job import update_result
from monai_cmr_moco.pipeline.output_folder import OutputFolder
from monai_cmr_moco.pipeline.settings import Settings
from monai_cmr_moco.selection import read_sections
from monai_cmr_moco.simulation import simulate_study
from tests.cohort.conftest import BROKEN
from tests.pipeline.results import shifts_of
from tests.segmentation.synchronisations import PretendGpu

CALLS = [b"%02d" % number for number in range(30)]


def run_all(devices, fault):
    """The replies to CALLS, and the batches that succeeded. No batch starts before all calls are waiting."""
    done, all_waiting = [], threading.Event()

    class Gpu:
        alive = True

        def __init__(self, _threads):
            self.kill = self.close = lambda: None

        def call(self, _function, device, batch, timeout):
            all_waiting.wait()
            if error := fault(device, batch):
                raise error
            done.append((device, batch))
            return [b"reply " + call for call in batch]

    pool = GpuPool(devices, 10, Gpu)
    with ThreadPoolExecutor(len(CALLS)) as workers:
        replies = workers.map(pool.run, CALLS)
        threading.Timer(0.3, all_waiting.set).start()
        replies = list(replies)
    pool.stop()
    assert all(reply in (None, b"reply " + call) for call, reply in zip(CALLS, replies, strict=True))
    return replies, done


def test_waiting_studies_go_in_one_batch():
    replies, done = run_all(["cuda:0"], lambda *_: None)
    assert None not in replies
    assert max(len(batch) for _, batch in done) >= 10


def test_a_batch_that_is_too_large_is_split():
    replies, done = run_all(["cuda:0"], lambda _, batch: len(batch) > 4 and MemoryError())
    assert None not in replies
    assert max(len(batch) for _, batch in done) > 1


@pytest.mark.parametrize("error", [StudyError("bad"), ChildProcessError(), TimeoutError()])
def test_a_bad_study_costs_its_batch_nothing(error):
    replies, _ = run_all(["cuda:0"], lambda _, batch: b"07" in batch and error)
    assert [number for number, reply in enumerate(replies) if reply is None] == [7]


def test_a_full_gpu_is_retired_and_the_other_goes_on():
    replies, done = run_all(["cuda:0", "cuda:1"], lambda device, _: device == "cuda:0" and MemoryError())
    assert replies.count(None) <= 3
    assert {device for device, _ in done} == {"cuda:1"}


def test_without_a_working_gpu_every_study_goes_back_to_its_worker(caplog):
    assert run_all(["cuda:0"], lambda *_: MemoryError())[0] == [None] * len(CALLS)
    assert "goes on without it" in caplog.text


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)


def test_a_batch_gives_each_study_its_own_result(cohort, undisturbed, tmp_path, two_gpus):
    locations, calls = find_studies([cohort])[:5], []

    def run(gpus):
        settings = Settings.parse(outputs="shifts", device="cuda")
        return [update_result(location, OutputFolder(tmp_path), settings, gpus) for location in locations]

    def collect(work, _devices):
        calls.append(serve.pickled(work))
        raise StudyError("only collected")

    run(collect)
    replies = iter(serve.run_batch("cpu", calls))
    rows = run(lambda *_: pickle.loads(next(replies)))
    assert [row["study"] for row in rows if row["status"] == "failed"] == [BROKEN[0]]
    for study in ("s00", "s01", "s02", "s04"):
        assert torch.allclose(*(torch.tensor(shifts_of(out / study)) for out in (tmp_path, undisturbed)), atol=1e-4)


def test_the_check_of_a_users_labels_takes_its_turn_on_the_gpu(tmp_path, two_gpus):
    [location], calls = (
        find_studies([simulate_study(1, slices=6, shape=(96, 88)).write(tmp_path / "s", labels=True)]),
        [],
    )

    def run(work, _devices):
        calls.append((work.step, sum(not known for known in work.known)))
        return batches.run_together([work], torch.device("cpu"))[0]

    settings = Settings.parse(outputs="shifts", device="cuda", use_labels=True)
    assert update_result(location, OutputFolder(tmp_path / "out"), settings, run)["status"] != "failed"
    assert calls == [(batches.segment_and_align, 0), (batches.segment, 6)]


def test_a_precision_that_gpus_lack_stops_the_run(cohort, tmp_path, two_gpus):
    with pytest.raises(MocoError, match="int8 runs only on a CPU"):
        correct(cohort, tmp_path, device="cuda", precision="int8", workers=0)


def test_a_gpu_without_memory_is_not_the_studys_fault(cohort, undisturbed, tmp_path, two_gpus, monkeypatch):
    run_together = batches.run_together

    def full_unless_cpu(batch, device):
        if device.type == "cuda":
            raise torch.OutOfMemoryError
        return run_together(batch, device)

    monkeypatch.setattr(batches, "run_together", full_unless_cpu)
    assert correct(cohort / "s00", tmp_path, outputs="shifts", device="cuda")[0]["status"] == "ok"
    assert shifts_of(tmp_path / "s00") == shifts_of(undisturbed / "s00")


def test_the_cpu_never_touches_cuda(cohort, tmp_path, monkeypatch):
    for name in ("device_count", "is_available", "set_device", "_lazy_init"):
        monkeypatch.setattr(torch.cuda, name, lambda *_: pytest.fail("CUDA was touched"))
    assert correct(cohort / "s00", tmp_path, device="cpu")[0]["status"] == "ok"


@pytest.mark.parametrize(("name", "found"), [("auto", ["cuda:0", "cuda:1"]), ("cuda:1", ["cuda:1"]), ("cpu", ["cpu"])])
def test_the_names_of_devices(two_gpus, name, found):
    assert list(map(str, list_devices(name))) == found


@pytest.mark.parametrize(("gpus", "shares"), [("ab", ["a", "b"]), ("abcd", ["ac", "bd"]), ("a", ["a", "a"])])
def test_dask_workers_of_one_machine_spread_over_its_gpus(gpus, shares):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "processes": False, "protocol": "tcp://"}
    with distributed.LocalCluster(n_workers=2, **options) as local, distributed.Client(local) as client:
        jobs = [client.submit(cluster.gpus_of_dask_worker, gpus, workers=[name], pure=False) for name in local.workers]
        assert sorted(client.gather(jobs)) == shares


@pytest.mark.parametrize("method", ["joint", "ssd"])
def test_a_further_study_in_a_batch_makes_the_host_wait_at_most_five_times(tmp_path, method):
    settings = Settings.parse(method=method)
    study = read_study(*find_studies([simulate_study(3).write(tmp_path / "study")]))
    sections = read_sections(study, [0])

    def waits(count):
        batch = [batches.Work(batches.segment_and_align, settings, study, sections, [{}] * 13) for _ in range(count)]
        with PretendGpu() as gpu:  # which also refuses a tensor that strays to another device
            replies = batches.run_together(batch, gpu.device)
            assert {section.labels.device.index for reply in replies for section in reply.value.sections} == {None}
        return len(gpu.waits)

    waits(1)  # loads the networks
    assert waits(3) - waits(1) <= 2 * 5
