"""What `plan` hands to the rest of the pipeline."""

from collections.abc import Iterator
from pathlib import Path

from rlpipe.envs.params import EnvParams, Spaces
from rlpipe.evaluation.params import EvaluateParams
from rlpipe.params import Json, Params, deep_merge, dig
from rlpipe.transfer.params import ArmParams


class Run(Params):
    """An experiment, or a transfer to `experiment` from `source`."""

    name: str
    experiment: str
    source: str | None = None
    arm: str | None = None


class Imported(Params):
    """The policy that an experiment's `from` named when the plan was made."""

    location: str
    sha256: str
    spaces: Spaces


class Plan(Params):
    seeds: list[int]
    runs: list[Run]
    experiments: dict[str, Json]
    """The settings that the user chose, in their canonical spelling."""
    imports: dict[str, Imported]
    dataset_steps: dict[str, int]
    """The size of each experiment's demonstrations."""
    arms: dict[str, ArmParams]
    sources: dict[str, dict[str, dict[str, str]]]
    """Per experiment and stage, digests of the code and data that the stage reads."""
    resolver: str
    """A digest of the code and defaults behind `resolve`."""
    accepted: dict[str, Json]
    """Earlier resolved settings that stand in for today's, by the digest of today's."""

    @classmethod
    def read(cls, path: Path) -> "Plan":
        return cls.model_validate_json(path.read_bytes())

    def run(self, name: str) -> Run:
        return next(run for run in self.runs if run.name == name)

    def evaluation(self, experiment: str) -> EvaluateParams:
        return EvaluateParams.model_validate(self.experiments[experiment].get("evaluate"))

    def seeded_runs(self) -> Iterator[tuple[Run, int]]:
        return ((run, seed) for run in self.runs for seed in self.seeds)


ENV_CHANGES = {"evaluate": ("evaluate", "env"), "validation": ("train", "validation", "env")}


def env_of(experiment: Json, purpose: str) -> EnvParams:
    """The environment that a stage of an experiment, or its `validation`, plays in."""
    over = dig(experiment, ENV_CHANGES[purpose]) if purpose in ENV_CHANGES else None
    return EnvParams.model_validate(deep_merge(experiment["env"], over or {}))
