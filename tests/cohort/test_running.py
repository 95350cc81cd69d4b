import errno
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import namedtuple

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monai_cmr_moco import MocoError, correct
from monai_cmr_moco.cohort.planning import take_shard
from monai_cmr_moco.cohort.workers import WorkerPool
from monai_cmr_moco.core.study import StudyLocation
from monai_cmr_moco.io import find_studies
from monai_cmr_moco.pipeline import job
from monai_cmr_moco.pipeline.output_folder import OutputFolder
from monai_cmr_moco.pipeline.settings import Settings
from tests.cohort.conftest import BROKEN, tables


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def finished(output):
    return len(list(output.glob("*/record.json")))


def workers_of(process):
    return [child for child in process.children(recursive=True) if "cohort.serve" in " ".join(child.cmdline())]


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_bad_studies_cost_only_themselves(cohort, undisturbed):
    rows = correct(cohort, undisturbed, outputs="shifts", workers=0)
    failed = {row["study"]: row["message"] for row in rows if row["status"] == "failed"}
    assert tuple(failed) == BROKEN
    assert "lv_sa.nii.gz" in failed["s03"]
    assert "short-axis" in failed["s17"]
    assert finished(undisturbed) == 22
    assert not (undisturbed / "s03").exists()


@pytest.fixture
def heeding_ctrl_c():
    """A shell's background job ignores SIGINT, and so would its children."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.mark.usefixtures("heeding_ctrl_c")
def test_an_interrupted_run_resumes_to_the_same_tables(cohort, undisturbed, tmp_path):
    command = [sys.executable, "-m", "monai_cmr_moco", "correct", cohort, "-o", tmp_path, "--outputs=shifts"]
    for stop in (signal.SIGINT, signal.SIGKILL):
        goal = finished(tmp_path) + 3
        with subprocess.Popen([*command, "--workers=1"], stderr=subprocess.PIPE, text=True) as run:
            wait_until(lambda goal=goal: finished(tmp_path) >= goal)
            [worker] = workers_of(psutil.Process(run.pid))
            run.send_signal(stop)
            assert "Traceback" not in (printed := run.stderr.read())
        assert ("the same command resumes" in printed) == (stop == signal.SIGINT)
        assert run.returncode != 0
        wait_until(lambda worker=worker: gone(worker))
    assert finished(tmp_path) < 22
    first = min(tmp_path.glob("*/record.json"))
    written = first.stat().st_mtime_ns

    assert subprocess.run([*command, "--workers=2"], check=False).returncode == 1
    assert tables(tmp_path) == tables(undisturbed)
    assert first.stat().st_mtime_ns == written
    assert not list(tmp_path.glob(".cmr-moco/partial/*"))


def test_what_a_run_left_just_after_its_result_appeared_is_removed(cohort, tmp_path):
    correct(cohort / "s00", tmp_path, outputs="shifts")
    (tmp_path / ".cmr-moco/partial/s00/old").mkdir(parents=True)
    assert correct(cohort / "s00", tmp_path, outputs="shifts")[0]["status"] == "ok"
    assert not list(tmp_path.glob(".cmr-moco/partial/*"))


def test_a_hung_or_killed_worker_costs_one_study(cohort, tmp_path):
    pool, results, studies = WorkerPool(), OutputFolder(tmp_path), find_studies([cohort])

    def outcome(number, timeout=100):
        summary = pool.correct_study(studies[number], results, Settings(outputs=frozenset({"shifts"})), timeout)
        return summary["cause"] or summary["status"]

    def hang():
        [worker] = workers_of(psutil.Process())
        worker.suspend()
        return worker

    try:
        assert outcome(0) == "ok"
        hang()
        assert outcome(1, timeout=0.2) == "timed out"
        assert outcome(2) == "ok"
        threading.Timer(0.5, hang().kill).start()
        assert outcome(4) == "worker died"
        assert outcome(1) == "ok"
    finally:
        pool.stop()
    assert [row["study"] for row in results.summaries() if row["status"] == "failed"] == ["s04"]
    assert not workers_of(psutil.Process())


def test_a_worker_imports_nothing_from_the_working_folder(cohort, tmp_path, monkeypatch):
    (tmp_path / "statistics.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
    assert correct(cohort / "s00", "out", outputs="shifts", workers=1)[0]["status"] == "ok"


def test_a_full_disk_stops_the_run_and_leaves_nothing_half_written(cohort, undisturbed, tmp_path, monkeypatch):
    write = job.measure_and_write

    def fill_up(aligned, *arguments):
        measured = write(aligned, *arguments)
        if aligned.study.name == "s02":
            raise OSError(errno.ENOSPC, "No space left on device")
        return measured

    with monkeypatch.context() as patch:
        patch.setattr(job, "measure_and_write", fill_up)
        with pytest.raises(MocoError, match="is full"):
            correct(cohort, tmp_path, outputs="shifts", workers=0)
    assert sorted(path.parent.name for path in tmp_path.rglob("shifts.csv")) == ["s00", "s01"]
    correct(cohort, tmp_path, outputs="shifts", workers=0)
    assert tables(tmp_path) == tables(undisturbed)


@pytest.mark.parametrize(("free", "warns"), [(1000, True), (10**10, False)])
def test_says_at_the_start_if_the_outputs_will_not_fit(cohort, tmp_path, monkeypatch, caplog, free, warns):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(free))
    correct(cohort / "s00", tmp_path, outputs="shifts")
    assert ("will not fit" in caplog.text) == warns


def test_shards_fill_one_folder(cohort, undisturbed, tmp_path, cmr_moco):
    shares = [correct(cohort, tmp_path, outputs="shifts", workers=0, shard=f"{index}/3") for index in range(3)]
    assert sum(map(len, shares)) == 24
    (tmp_path / "summary.csv").unlink()
    assert "2 failed" in cmr_moco("summarize", tmp_path).text
    assert tables(tmp_path) == tables(undisturbed)


@given(names=st.sets(st.text(min_size=1), max_size=30), count=st.integers(1, 6))
def test_every_study_is_in_exactly_one_shard(names, count):
    studies = [StudyLocation(name, ()) for name in names]
    shared = [study.name for index in range(count) for study in take_shard(studies, f"{index}/{count}")]
    assert sorted(shared) == sorted(names)


def test_a_cluster_survives_the_loss_of_a_worker(cohort, undisturbed, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        victim = psutil.Process(cluster.workers[0].pid)

        def kill_at_work():
            wait_until(lambda: finished(tmp_path) >= 2)
            victim.kill()

        killer = threading.Thread(target=kill_at_work)
        killer.start()
        correct(cohort, tmp_path, outputs="shifts", scheduler=cluster.scheduler_address)
        assert gone(victim)
        killer.join()
    assert tables(tmp_path) == tables(undisturbed)
