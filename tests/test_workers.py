"""Asynchronous A3C, which is exempt from the contract's bit-identity."""

import multiprocessing
import os
import time
from pathlib import Path

import pytest
import torch

from rlpipe.errors import Interrupted, RlpipeError
from rlpipe.files import read_json
from rlpipe.layout import list_checkpoints
from rlpipe.tensorfile import read_state
from rlpipe.training.workers import WorkerLoop
from study import Listener

A3C = {"algorithm": "a3c", "workers": 2, "rollout_steps": 10, "lr": 1e-2}


@pytest.fixture(autouse=True)
def nothing_is_left():
    def shared():
        return set(Path("/dev/shm").glob("torch_*"))

    before = shared()
    yield
    assert not multiprocessing.active_children()
    assert shared() <= before


def test_workers_share_one_optimiser_learn_and_resume(lab, monkeypatch):
    # The workers' timing differs in every run, so the task is one that any run learns.
    study = lab.single("toys:Choice-v0", 8000, agent=A3C | {"lstm": 32, "lr": 3e-3})
    with pytest.raises(Interrupted):
        study.train(monitor=Listener(4000))
    saved = read_state(list_checkpoints(study.checkpoints())[-1], "checkpoint", 1)
    updates, optimizer = saved["history"]["updates"], saved["optimizers"][0]["state"]
    # Either worker alone made about half. Two that count at the same instant may count once.
    assert 0.9 * updates <= optimizer[0]["step"] <= updates

    start, found = WorkerLoop.start, []

    def spy(loop):
        torch.testing.assert_close(dict(loop.module.state_dict()), saved["module"])
        torch.testing.assert_close(loop.module.own_optimizers[0].state_dict()["state"], optimizer)
        found.append((loop.history.env_steps, loop.history.updates))
        start(loop)

    monkeypatch.setattr(WorkerLoop, "start", spy)
    assert study.train().evaluate()["return_mean"] == 1
    assert found == [(saved["history"]["env_steps"], updates)]
    assert 8000 <= read_json(study.outputs("train") / "metrics.json")["env_steps"] < 8004
    assert [x["exact"] for x in read_json(study.outputs("train") / "run.json")["resumes"]] == [
        False
    ]
    steps = [row["env_steps"] for row in study.table("curve")]
    assert steps == sorted(steps) and len(steps) == pytest.approx(8000 - 1000, abs=8)


def test_a_worker_that_raises_fails_the_stage_with_its_traceback(lab, monkeypatch):
    study = lab.single("toys:Steered-v0", 4000, agent=A3C, train={"validation": {"episodes": 0}})
    study.warm_up()
    monkeypatch.setenv("TOYS_CRASH", "50")
    with pytest.raises(RlpipeError, match=r"(?s)worker \d failed.*toys.py.*simulator fell over"):
        study.train()


def test_a_killed_worker_fails_the_stage_within_seconds(lab):
    class Killer(Listener):
        def progress(self, *_):
            if not self.notes:
                os.kill(multiprocessing.active_children()[0].pid, 9)
                self.note(time.monotonic())

    killer = Killer()
    with pytest.raises(RlpipeError, match=r"(?s)worker \d failed.*SIGKILL"):
        lab.single("CartPole-v1", 10**6, agent=A3C).train(monitor=killer)
    assert time.monotonic() - killer.notes[0] < 6
