import time

import pytest
import torch

from rlpipe.errors import RlpipeError
from rlpipe.stopwatch import Stopwatch
from rlpipe.training.hardware import choose_device
from rlpipe_flows.locks import first_free
from rlpipe_flows.project import Project


def test_runs_that_train_at_once_take_the_gpus_in_turn(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "set_device", (chosen := []).append)
    project = Project(tmp_path, tmp_path, tmp_path)
    with first_free(project, "slot") as first:
        with first_free(project, "slot") as second, first_free(project, "slot") as third:
            pass
        with first_free(project, "slot") as after:
            for slot in (first, second, third, after):
                choose_device("auto", slot)
    assert [x.index for x in chosen] == [0, 1, 0, 1]
    assert choose_device("cuda:0", 1).index == 0
    with pytest.raises(RlpipeError, match="finds 2 CUDA devices"):
        choose_device("cuda:2")


def test_an_interruption_counts_once(monkeypatch):
    monkeypatch.setattr(time, "perf_counter", iter([0, 1, 5, 7, 100]).__next__)
    stopwatch = Stopwatch()
    stopwatch.turn_to("update")
    with stopwatch.on("compile"):
        pass
    stopwatch.turn_to(None)
    stopwatch.turn_to("acting")
    monkeypatch.undo()
    assert stopwatch.seconds == {"update": 3, "compile": 4}


@pytest.mark.parametrize("algorithm", ["dqn", "ppo"])
def test_training_accounts_for_its_time(lab, algorithm):
    metrics = lab.single("CartPole-v1", 1600, agent={"algorithm": algorithm}).train().metrics()
    parts = {key: x for key, x in metrics.items() if key.endswith("_seconds")}
    assert sum(parts.values()) == pytest.approx(metrics["seconds"], rel=0.1, abs=0.1)
    assert [key for key, x in parts.items() if not x] == ["compile_seconds"]
