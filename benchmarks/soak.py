"""Kill the pipeline at random moments, and compare what it ends with to an undisturbed run."""

import argparse
import glob
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from rlpipe.config.params import only
from rlpipe.files import read_csv, read_json
from rlpipe.layout import POLICY_FILE, tracked_metrics
from rlpipe.params import Json
from scratch import Scratch

STAGES = {"pole": "train@pole-0", "pong": "train@pong-0"}
STAGES["pong-pong-frozen"] = "transfer@pong-pong-frozen-0"
Kill = tuple[str, str]  # A run, and a moment that `kill` knows.


def study(scale: int) -> Json:
    """Replays that wrap around, and many checkpoints. `scale` lengthens the runs."""
    pole = {
        "env": {"id": "CartPole-v1"},
        "agent": {"algorithm": "dqn", "replay_capacity": 1500},
        "train": {"steps": 6000 * scale, "checkpoint_every": 500, "validation": {"episodes": 2}},
        "evaluate": {"episodes": 2, "film_steps": 10},
    }
    pong = {
        "env": {"id": "ALE/Pong-v5", "count": 2, "max_episode_steps": 300, "atari": {"size": 42}},
        "agent": {
            "algorithm": "dqn",
            "replay_capacity": 800,
            "batch_size": 16,
            "target_every": 300,
        },
        "train": {"steps": 2400 * scale, "checkpoint_every": 200},
        "evaluate": {"episodes": 1, "film_steps": 10},
    }
    pong["train"]["validation"] = {"episodes": 1, "every": 1500}
    pong["agent"]["epsilon_steps"] = 1000
    params = only({"pole": pole, "pong": pong})
    params["run"]["transfer"] = {"sources": ["pong"], "targets": ["pong"], "arms": ["frozen"]}
    return params | {"arms": {"frozen": {"copy_through": "conv3", "lr_scale": 0}}}


def kill(project: Scratch, run: str, moment: str, rng: random.Random) -> bool:
    """SIGKILL `dvc repro` and its stage. False if it ended before the moment came."""
    before = project.checkpoints(run), project.checkpoints(run, "*/*.partial")
    stale = {*project.checkpoints(run, "*.partial"), *before[1]}
    partial = rng.choice(["*.partial", "*/*.partial"])  # The checkpoint, or a file that it names.
    finished = f".rlpipe/runs/{run}/0/*/result"
    record = project.root / rng.choice(["dvc.lock", ".dvc/tmp/rwlock"])  # DVC empties, then writes.
    moments: dict[str, tuple[Callable[[], object], float]] = {  # A sign, and the most delay.
        "starting": (lambda: True, 8),
        "training": (lambda: project.checkpoints(run)[-1:] > before[0][-1:], 0.5),
        "saving": (lambda: {*project.checkpoints(run, partial)} - stale, 0),
        "bookkeeping": (lambda: record.exists() and not record.stat().st_size, 0),
        "finishing": (lambda: glob.glob(finished, root_dir=project.root), 1.5),
        "registering": ((project.root / "models" / "report" / "summary.json").exists, 4),
    }
    sign, most_delay = moments[moment]
    process = project.start("dvc", "repro", STAGES.get(run, "register"))
    while process.poll() is None and not sign():
        time.sleep(0.02 if most_delay else 0.0003)
    time.sleep(rng.uniform(0, most_delay))
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
    output = process.communicate()[0]
    if process.returncode > 0:
        raise RuntimeError(f"`dvc repro` failed after a kill:\n{output}")
    return process.returncode < 0


def _untimed(path: Path) -> list[dict[str, float]]:
    return [{k: x for k, x in row.items() if "second" not in k} for row in read_csv(path)]


def faults(project: Scratch, reference: Scratch) -> list[str]:
    """How a finished project differs from the reference, and its MLflow store from its files."""
    from mlflow import MlflowClient  # After rlpipe_flows has turned its telemetry off.

    found = []
    client = MlflowClient(f"sqlite:///{project.root / '.rlpipe' / 'mlflow.db'}")
    experiment = client.get_experiment_by_name("rlpipe").experiment_id
    for run in STAGES:
        ours, theirs = project.path("train", run), reference.path("train", run)
        checks = {
            "weights": (ours / POLICY_FILE).read_bytes() == (theirs / POLICY_FILE).read_bytes()
        }
        for table in ("curve.csv", "validation.csv", "progress.csv"):
            checks[table] = _untimed(ours / table) == _untimed(theirs / table)
        checks["score"] = project.metrics("evaluate", run) == reference.metrics("evaluate", run)
        tracked = client.search_runs([experiment], f"tags.`rlpipe.run` = '{run}'")
        checks["MLflow runs"] = [x.info.status for x in tracked] == ["FINISHED"]
        checks["model versions"] = len(client.search_model_versions(f"name = '{run}'")) == 1
        points: dict[str, list[tuple[float, float]]] = {}
        for table in ("progress", "validation"):
            for row in read_csv(ours / f"{table}.csv"):
                for key, value in tracked_metrics(table, row).items():
                    points.setdefault(key, []).append((row["env_steps"], value))
        for key, expected in points.items():
            history = client.get_metric_history(tracked[0].info.run_id, key)
            logged = sorted((x.step, x.value) for x in history)
            width = 1 if "second" in key else 2  # Steps that are done twice are timed twice.
            checks[key] = [x[:width] for x in logged] == [x[:width] for x in expected]
        found += [f"{run}: {name}" for name, passed in checks.items() if not passed]
    return found


def build_reference(root: Path, scale: int) -> Scratch:
    reference = Scratch(root).init(study(scale))
    reference.call("dvc", "repro", "evaluate", "evaluate_transfer")
    return reference


def disturbed(
    root: Path, scale: int, kills: Sequence[Kill], seed: int
) -> tuple[Scratch, list[Kill]]:
    """A finished project, and those of `kills` that it suffered."""
    project, rng = Scratch(root).init(study(scale)), random.Random(seed)
    suffered = [(run, moment) for run, moment in kills if kill(project, run, moment, rng)]
    project.call("dvc", "repro")
    return project, suffered


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng, survived, total = random.Random(arguments.seed), Counter[Kill](), 0
    with tempfile.TemporaryDirectory() as folder:
        reference = build_reference(Path(folder) / "reference", 5)
        while total < arguments.kills:
            kills = []
            for run in STAGES:
                moments = ["starting", "starting", "bookkeeping", *["training", "saving"] * 3]
                rng.shuffle(moments)
                kills += [(run, moment) for moment in (*moments, "finishing")]
            kills = [*kills, ("", "registering")][: arguments.kills - total]
            root = Path(tempfile.mkdtemp(dir=folder))
            project, suffered = disturbed(root, 5, kills, rng.randrange(2**32))
            found = faults(project, reference)
            total += len(suffered)
            survived.update([] if found else suffered)
            resumes = [
                len(read_json(project.path("train", x, "run.json"))["resumes"]) for x in STAGES
            ]
            print(f"{len(suffered)} kills, resumes {resumes}: {found or 'identical'}", flush=True)
    for (run, moment), count in sorted(survived.items()):
        print(f"{count:4} while {moment} {run}")
    print(f"{survived.total()} of {total} kills left no trace.")
    sys.exit(survived.total() != total)


if __name__ == "__main__":
    main()
