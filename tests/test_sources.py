"""An edit must change the digests of just the stages that it can affect."""

import shutil
from pathlib import Path

import pytest

import rlpipe
from harness import edit
from rlpipe.sources import Sources

FILES = {
    "shop/__init__.py": 'import gymnasium\ngymnasium.register("Shop-v0", "shop.env:Shop")\n',
    "shop/env.py": 'from . import rewards, stock\nclass Shop:\n    """A shop."""\n    n = 1000\n',
    "shop/rewards.py": "def reward():\n    import prices\n    return 1\n",
    "prices.py": "TAX = 1\n",
    "shop/stock.py": 'open(HERE / "tables" / "a.csv"), join(HERE, "tables", "b.csv"), "log.txt"\n'
    'open("rates.csv")\nif __name__ == "__main__":\n    print(1, "plot.txt")\n',
    **dict.fromkeys(["shop/tables/a.csv", "shop/tables/b.csv", "shop/tables/c.csv"], "1\n"),
    **dict.fromkeys(["rates.csv", "plot.txt", "log.txt", "levels/cache/one.txt"], "1\n"),
    "plots.py": "WIDTH = 1\n",
    "data/prices.csv": "1\n",
    "levels/one.txt": "1\n",
}
ENV = {
    "id": "shop:Shop-v0",
    "kwargs": {"table": "data/prices.csv"},
    "files": ["levels"],
    "untracked": ["levels/cache", "log.txt"],
}


@pytest.mark.parametrize(
    ("name", "old", "new", "changed"),
    [
        ("shop/rewards.py", "1", "2", "module shop.rewards"),
        ("prices.py", "1", "2", "module prices"),
        ("data/prices.csv", "1", "2", "file data/prices.csv"),
        ("levels/one.txt", "1", "2", "file levels"),
        ("shop/env.py", "A shop.", "A small shop.", None),
        ("shop/env.py", "1000", "(1_000)  # items", None),
        ("shop/tables/a.csv", "1", "2", "file shop/tables/a.csv"),
        ("shop/tables/b.csv", "1", "2", "file shop/tables/b.csv"),
        ("rates.csv", "1", "2", "file rates.csv"),
        ("shop/tables/c.csv", "1", "2", None),
        ("shop/stock.py", "print(1", "print(2", None),
        ("plot.txt", "1", "2", None),
        ("log.txt", "1", "2", None),
        ("levels/cache/one.txt", "1", "2", None),
        ("plots.py", "1", "2", None),
    ],
)
def test_edits_to_a_users_project(tmp_path, name, old, new, changed):
    for path, text in FILES.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    before = Sources(tmp_path).of_envs("probe", {"env": ENV})
    edit(tmp_path / name, old, new)
    after = Sources(tmp_path).of_envs("probe", {"env": ENV})
    assert [key for key in after if after[key] != before[key]] == [changed] * bool(changed)


@pytest.mark.parametrize(
    ("name", "stages"),
    [
        ("algorithms/dqn/module.py", ["train"]),
        ("algorithms/dqn/network.py", ["train", "evaluate"]),
        ("stages/evaluate.py", ["evaluate"]),
        ("replay/buffer.py", ["warmup", "train"]),
        ("envs/atari.py", ["probe", "warmup", "train", "evaluate"]),
        ("algorithms/registry.py", []),
        ("__init__.py", []),
    ],
)
def test_edits_to_rlpipe(tmp_path, monkeypatch, name, stages):
    shutil.copytree(Path(rlpipe.__file__).parent, tmp_path / "rlpipe")
    monkeypatch.setattr("rlpipe.sources._PACKAGE_ROOT", tmp_path)
    experiment = {"env": {"id": "CartPole-v1"}, "agent": {"algorithm": "dqn"}}

    def digests():
        sources = Sources(tmp_path)
        return {
            x: sources.of_stage(x, experiment) for x in ("probe", "warmup", "train", "evaluate")
        }

    before = digests()
    with (tmp_path / "rlpipe" / name).open("a") as file:
        file.write("EDITED = True\n")
    assert [stage for stage, digest in digests().items() if digest != before[stage]] == stages
