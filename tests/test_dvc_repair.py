import json
import os

import psutil
import pytest
from dvc.repo import Repo

from rlpipe_flows.dvc_repair import repair

OUTPUT = "    outs:\n    - path: {}\n      hash: md5\n      md5: abc\n      size: 12\n"
FIRST = "schema: '2.0'\nstages:\n  a:\n    cmd: rlpipe stage a\n" + OUTPUT.format("a")
RECORD = FIRST + "  b:\n    cmd: rlpipe stage b\n" + OUTPUT.format("b")


@pytest.fixture
def root(tmp_path):
    Repo.init(str(tmp_path), no_scm=True).close()
    (tmp_path / "dvc.yaml").write_text("stages: {a: {cmd: rlpipe stage a}}")
    return tmp_path


def test_dvc_reads_a_record_that_was_cut_anywhere(root):
    for length in range(len(RECORD) + 1):
        (root / "dvc.lock").write_text(RECORD[:length])
        repair(root)
        with Repo(str(root)) as repo:
            assert [stage.name for stage in repo.index.stages] == ["a"]
        if length > len(FIRST) + 2:
            assert (root / "dvc.lock").read_text().startswith(FIRST)
    assert (root / "dvc.lock").read_text() == RECORD


@pytest.mark.parametrize(
    ("pipeline", "record"),
    [("rlpipe stage a", RECORD + "<<<<<<< HEAD\n>>>>>>> b\n"), ("make", RECORD[:-30])],
    ids=["merge conflict", "another project"],
)
def test_other_damage_is_left_alone(root, pipeline, record):
    (root / "dvc.yaml").write_text(pipeline)
    (root / "dvc.lock").write_text(record)
    repair(root)
    assert (root / "dvc.lock").read_text() == record


def test_claims_stand_only_while_their_process_runs(root):
    claims, parent = root / ".dvc/tmp/rwlock", psutil.Process(os.getppid())
    for command, stands in ((" ".join(parent.cmdline()), True), ("dvc repro long-gone", False)):
        claims.write_text(json.dumps({"write": {"a": {"pid": parent.pid, "cmd": command}}}))
        repair(root)
        assert claims.exists() == stands
