"""The shape of params.yaml."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any, Generic, TypeVar

from pydantic import AfterValidator, Field, StrictInt

from rlpipe.algorithms.params import AgentParams
from rlpipe.algorithms.registry import params_class
from rlpipe.envs.params import EnvParams
from rlpipe.evaluation.params import EvaluateParams
from rlpipe.params import Json, Params
from rlpipe.training.params import TrainParams, WarmupParams

NAME_PATTERN = r"^[a-z][a-z0-9_]{0,63}$"  # No dash: DVC joins the parts of a stage's name with one.
MAX_RUNS = 10_000

A = TypeVar("A", bound=AgentParams)
T = TypeVar("T")


def distinct(items: list[T]) -> list[T]:
    if repeated := [item for item, count in Counter(items).items() if count > 1]:
        raise ValueError(f"lists {', '.join(map(str, repeated))} more than once")
    return items


Names = Annotated[list[str], AfterValidator(distinct)]

# Strict, because DVC puts a seed into paths just as it is written.
Seeds = Annotated[
    list[Annotated[StrictInt, Field(ge=0, lt=2**32)]],
    Field(min_length=1),
    AfterValidator(distinct),
]


class TransferRuns(Params):
    sources: Names
    """Experiments to transfer from."""
    targets: Names
    """Experiments to train again from each source's layers."""
    arms: Names
    """Entries of `arms`. Every source, target and arm makes one run; the lists may be empty."""


class RunParams(Params):
    experiments: Annotated[Names, Field(min_length=1)]
    """The experiments that `dvc repro` builds."""
    seeds: Seeds
    """Each run is repeated for each seed."""
    transfer: TransferRuns
    """The transfers that `dvc repro` builds."""


class Experiment(Params, Generic[A]):
    env: EnvParams
    agent: A
    warmup: WarmupParams = Field(default_factory=WarmupParams)
    train: TrainParams
    evaluate: EvaluateParams = Field(default_factory=EvaluateParams)


def only(experiments: Json, *listed: str, seeds: Sequence[int] = (0,)) -> Json:
    """Parameters that run `listed`, or else every experiment, and no transfer."""
    transfer: Json = {"sources": [], "targets": [], "arms": []}
    run = {"experiments": list(listed or experiments), "seeds": list(seeds), "transfer": transfer}
    return {"run": run, "experiments": experiments}


def experiment_model(algorithm: str) -> Any:
    return Experiment[params_class(algorithm)]  # type: ignore[misc]


def budget_problems(warmup: object, steps: object, capacity: object) -> list[str]:
    """Contradictions between step counts. One that is not known yet is None."""
    problems = []
    if isinstance(warmup, int) and isinstance(steps, int) and warmup >= steps:
        problems.append(f"warmup.steps: {warmup:,} leaves nothing of train.steps ({steps:,})")
    if isinstance(warmup, int) and isinstance(capacity, int) and warmup > capacity:
        problems.append(f"warmup.steps: {warmup:,} is above agent.replay_capacity ({capacity:,})")
    return problems
