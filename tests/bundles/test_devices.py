"""Choosing a device, on a mocked machine with two GPUs."""

import os
import sys
from types import SimpleNamespace

import pytest
import torch

from monai_cmr_moco.bundle.training.trainer import join_processes
from monai_cmr_moco.bundle.workflow import checked_device
from tests.bundles.running import QUICK_TRAINING, run


@pytest.mark.parametrize(("name", "index"), [("cuda", 1), ("auto", 1), ("cuda:0", 0)])
def test_under_torchrun_each_process_takes_its_own_gpu(monkeypatch, name, index):
    calls = []
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "set_device", calls.append)
    monkeypatch.setattr(torch.distributed, "init_process_group", calls.append)
    monkeypatch.setenv("LOCAL_RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    join_processes(checked_device(name))
    assert calls == [torch.device("cuda", index), "nccl"]


def test_the_command_with_the_cpu_asks_nothing_of_cuda_while_it_can_see_a_gpu(labelled, tmp_path, monkeypatch):
    visible = []

    def ask(*_, **__):
        visible.append(os.environ["CUDA_VISIBLE_DEVICES"])
        return 0

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    monkeypatch.setattr(sys.modules["__main__"], "__spec__", SimpleNamespace(name="monai.bundle.__main__"))
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    for name in ("is_available", "device_count", "init"):
        monkeypatch.setattr(torch.cuda, name, ask)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: ask() or None)
    run("la_4ch_seg/train.json", dataset_dir=labelled, output_dir=tmp_path, max_epochs=1, **QUICK_TRAINING)
    assert set(visible) == {""}
