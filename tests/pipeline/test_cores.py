import os
import subprocess
import sys
from threading import Event, current_thread

import pytest
import torch

from monai_cmr_moco.core.cores import spare_core


@pytest.fixture(autouse=True)
def restored_threads():
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


def test_with_one_core_the_caller_does_the_jobs_at_the_end():
    torch.set_num_threads(1)
    done = []
    with spare_core() as hand_over:
        hand_over([lambda: done.append(current_thread())] * 2)
        assert not done
    assert done == [current_thread()] * 2


def test_the_cores_are_shared_and_the_caller_helps_with_what_is_left():
    torch.set_num_threads(4)
    begun, helped, counts = Event(), Event(), []

    def long_job():
        begun.set()
        counts.append((torch.get_num_threads(), helped.wait(60)))

    with spare_core() as hand_over:
        hand_over([long_job, helped.set])
        assert begun.wait(60)
        assert torch.get_num_threads() == 3
    assert (counts, torch.get_num_threads()) == ([(1, True)], 4)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_jobs_error_reaches_the_caller(threads):
    torch.set_num_threads(threads)
    begun = Event()

    def run():
        with spare_core() as hand_over:
            hand_over([lambda: begun.set() or 1 / 0])
            assert threads == 1 or begun.wait(60)

    with pytest.raises(ZeroDivisionError):
        run()
    assert torch.get_num_threads() == threads


@pytest.mark.parametrize("chosen", [{}, {"OMP_WAIT_POLICY": "ACTIVE"}])
def test_the_command_yields_idle_cores_unless_the_user_chose_otherwise(chosen):
    program = (
        "import atexit, os, sys; from monai_cmr_moco.cli import main; "
        "atexit.register(lambda: print(os.environ['OMP_WAIT_POLICY'], 'torch' in sys.modules)); main()"
    )
    others = {name: value for name, value in os.environ.items() if name != "OMP_WAIT_POLICY"}
    printed = subprocess.check_output([sys.executable, "-c", program, "--help"], env=others | chosen, text=True)
    assert printed.split()[-2:] == [chosen.get("OMP_WAIT_POLICY", "PASSIVE"), "False"]
