"""The resolved settings of each stage: all that its result depends on, beside its input files."""

from typing import Self

from pydantic import Field

from rlpipe.envs.params import EnvParams, Spaces
from rlpipe.evaluation.params import Choice, Reduction
from rlpipe.params import Json, Params
from rlpipe.training.params import TrainParams
from rlpipe.transfer.params import ArmParams


class Spec(Params):
    env: EnvParams
    sources: dict[str, str] = Field(default_factory=dict)
    """Digests of our code, and of the user's modules and data, that the stage reads."""

    @classmethod
    def parse(cls, text: bytes | str) -> Self:
        return cls.model_validate_json(text)


class Probe(Params):
    """What `probe` found."""

    env: EnvParams
    """With the settings that its id implies."""
    spaces: Spaces
    random_score: Json
    warnings: list[str]


class WarmupSpec(Spec):
    spaces: Spaces
    seed: int
    steps: int
    with_replay: bool = True


class AgentSpec(Spec):
    classes: list[str] = Field(default_factory=list)
    """The user's algorithms and encoders that the stage imports."""


class TrainSpec(AgentSpec):
    spaces: Spaces
    seed: int
    warmup_steps: int
    agent: Json
    train: TrainParams
    arm: ArmParams | None = None
    validation_env: EnvParams | None = None
    """If it is not `env`."""


class ImportSpec(AgentSpec):
    """Takes the place of a `TrainSpec` in an experiment with `from`."""

    spaces: Spaces
    seed: int
    agent: Json
    policy_sha256: str


class EvaluateSpec(AgentSpec):
    seed: int
    episodes: int
    epsilon: float
    policy: Choice = "last"
    info: dict[str, Reduction] = Field(default_factory=dict)


class Needs(Params):
    """What one run of an experiment asks of a machine."""

    device: str = "cpu"
    threads: int = 1
    workers: int = 0
    replay_bytes: int = 0
    warmup_bytes: int = 0
    checkpoint_bytes: int = 0
    keeps_checkpoints: bool = False

    @property
    def memory_bytes(self) -> int:
        return self.replay_bytes + 700_000_000 + self.workers * 400_000_000  # Libraries, mostly.


SPECS: dict[str, type[Spec]] = {"warmup": WarmupSpec, "train": TrainSpec, "evaluate": EvaluateSpec}
