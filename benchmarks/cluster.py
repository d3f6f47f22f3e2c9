"""Two Ray nodes on loopback: whether they give a local run's tensors, and what a stage costs."""

import argparse
import os
import re
import tempfile
import time
from contextlib import closing
from pathlib import Path

from safetensors.torch import load_file

from catalogue import shipped
from loopback import Loopback
from rlpipe.config.params import only
from rlpipe.params import deep_merge
from rlpipe_flows.params_file import read_params
from scratch import Scratch

_SEEDS = (0, 1, 2, 3)


def _same_tensors(first: Path, second: Path) -> bool:
    ours, theirs = load_file(first), load_file(second)
    return ours.keys() == theirs.keys() and all(x.equal(theirs[k]) for k, x in ours.items())


def _timed(project: Scratch, *options: str) -> tuple[float, float]:
    """Seconds of `rlpipe run`: on the clock, and of its own processes' CPU."""
    before = os.times()
    project.call("rlpipe", "run", *options)
    after = os.times()
    return after.elapsed - before.elapsed, sum(after[2:4]) - sum(before[2:4])


def study(root: Path, cluster: Loopback) -> None:
    """Four seeds of CartPole. A node is killed while it trains, and no state is shared."""
    raw = only({"x": shipped("cartpole")}, seeds=_SEEDS)
    local, remote = (Scratch(root / name).init(raw) for name in ("local", "remote"))
    local.call("rlpipe", "run")
    cluster.serve(remote)
    run = remote.start("rlpipe", "run", "--ray", cluster.address)
    while run.poll() is None and not any(cluster.folder.glob("node1/*/state/**/step-*")):
        time.sleep(0.5)
    cluster.kill("node1")
    cluster.start_node(1)
    print(output := run.communicate()[0])
    assert run.returncode == 0 and "Trying again" in output
    for seed in _SEEDS:
        paths = (x.path("train", "x", "policy.safetensors", seed) for x in (local, remote))
        assert _same_tensors(*paths), seed
    assert not re.search(r"Running stage '\w+@", remote.call("dvc", "repro"))
    print("The tensors are the same, and `dvc repro` trains nothing.")
    for name, stage in read_params(remote.root / "dvc.lock")[0]["stages"].items():
        if name.endswith("@x-0"):
            inputs, outputs = (sum(x["size"] for x in stage[key]) for key in ("deps", "outs"))
            print(f"{name}: {inputs:,} bytes in, {outputs:,} out")


def cost(root: Path, cluster: Loopback) -> None:
    """What four more seeds add, of an experiment that takes next to no work."""
    tiny = {"train": {"steps": 400}, "evaluate": {"episodes": 2, "film_steps": 0}}
    for place, options in (("local", ()), ("ray", ("--ray", cluster.address))):
        found = []
        for seeds in ((10, 11), tuple(range(20, 26))):
            raw = only({"x": deep_merge(shipped("cartpole"), tiny)}, seeds=seeds)
            cluster.serve(project := Scratch(root / f"{place}{len(seeds)}").init(raw))
            found.append(_timed(project, *options))
        wall, cpu = ((many - few) / 12 for few, many in zip(*found, strict=True))
        print(
            f"{place}: {found[0][0]:.0f} s for 2 seeds and {found[1][0]:.0f} s for 6. A further "
            f"stage adds {wall:.2f} s, and {cpu:.2f} s of the driver's CPU."
        )


def main() -> None:
    parts = {x.__name__: x for x in (study, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help="%(default)s")
    chosen = parser.parse_args().parts
    with tempfile.TemporaryDirectory() as name, closing(Loopback(Path(name, "cluster"))) as cluster:
        cluster.start_storage()
        for number in (0, 1):
            cluster.start_node(number)
        for part in chosen:
            parts[part](Path(name, part), cluster)


if __name__ == "__main__":
    main()
