"""The shipped experiments, and those in `experiments.yaml` that only the benchmarks use."""

from pathlib import Path

import yaml

from rlpipe.params import Json, deep_merge

CHECKOUT = Path(__file__).parents[1]
BENCHES: Json = yaml.safe_load((CHECKOUT / "benchmarks" / "experiments.yaml").read_bytes())
_ALL: Json = yaml.safe_load((CHECKOUT / "params.yaml").read_bytes())["experiments"] | BENCHES


def shipped(name: str) -> Json:
    """An experiment, merged over the one that it extends."""
    own = dict(_ALL[name])
    return deep_merge(shipped(own.pop("extends")), own) if "extends" in own else own


def bench(name: str, length: int = 1, **train: object) -> Json:
    """A bench, `length` times as long, that logs and saves as seldom as a long run does."""
    experiment = shipped(name)
    warmup = experiment["warmup"]["steps"]
    train["steps"] = warmup + length * (experiment["train"]["steps"] - warmup)
    train |= {"checkpoint_every": 50_000, "log_every": 1000, "validation": {"episodes": 0}}
    return deep_merge(experiment, {"train": train})
