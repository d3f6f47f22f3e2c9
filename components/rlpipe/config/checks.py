"""Checking all of params.yaml, so that every mistake is reported at once."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from rlpipe.algorithms.params import AgentParams, OfflineParams
from rlpipe.algorithms.registry import ALGORITHMS, params_class
from rlpipe.config.envs import env_problems
from rlpipe.config.imports import import_experiment, unusable_keys
from rlpipe.config.messages import Finding, findings
from rlpipe.config.params import (
    MAX_RUNS,
    NAME_PATTERN,
    Experiment,
    RunParams,
    budget_problems,
    experiment_model,
)
from rlpipe.config.sweeps import WINNER_SUFFIX, SweepParams
from rlpipe.demonstrations.params import dataset_folder, read_metadata
from rlpipe.errors import ParamsError, RlpipeError, suggestion
from rlpipe.params import REFERENCE, Json, canonical, deep_merge, dig
from rlpipe.plan import Imported
from rlpipe.plugins import find_class, import_named
from rlpipe.sources import strings_in
from rlpipe.transfer.params import ArmParams

M = TypeVar("M", bound=BaseModel)
_SECTIONS = ("run", "experiments", "arms", "sweeps")


@dataclass(frozen=True)
class Config:
    """The experiments and arms that `run` lists, with `extends` applied."""

    run: RunParams
    experiments: dict[str, Experiment[AgentParams]]
    arms: dict[str, ArmParams]
    imports: dict[str, Imported]
    dataset_steps: dict[str, int]
    sweeps: dict[str, SweepParams]


def check_params(raw: object, root: Path, problems: list[str] | None = None) -> Config:
    """Raises `ParamsError` with `problems` and all that is wrong with `raw`."""
    checker = _Checker(root, list(problems or []))
    config = checker.check(raw if isinstance(raw, dict) else {})
    if checker.problems or config is None:
        raise ParamsError(checker.problems)
    return config


def _count(value: Any) -> int | None:
    try:
        return int(float(value))
    except (TypeError, ValueError, OverflowError):
        return None


class _Checker:
    def __init__(self, root: Path, problems: list[str]) -> None:
        self.root, self.problems = root, problems
        self.imports: dict[str, Imported] = {}
        self.dataset_steps: dict[str, int] = {}

    def check(self, raw: Json) -> Config | None:
        for key in raw:
            if key not in _SECTIONS:
                self.problems.append(f"{key}: unknown key.{suggestion(key, _SECTIONS)}")
        run = self.parse(RunParams, raw.get("run"), "run")
        self.catalogue = self.section(raw, "experiments")
        arm_entries = self.section(raw, "arms")
        listed = self.check_references(raw.get("run"), arm_entries)
        experiments = {name: self.experiment(name, name in listed) for name in self.catalogue}
        arms = {name: self.parse(ArmParams, x, "arms", name) for name, x in arm_entries.items()}
        sweeps = {name: self.sweep(name, x) for name, x in self.section(raw, "sweeps").items()}
        if run is None:
            return None
        transfer = run.transfer
        transfers = len(transfer.sources) * len(transfer.targets) * len(transfer.arms)
        if (runs := (len(run.experiments) + transfers) * len(run.seeds)) > MAX_RUNS:
            self.problems.append(f"run: asks for {runs:,} runs, and the limit is {MAX_RUNS:,}")
        for target in transfer.targets:
            if target in self.imports:
                self.problems.append(f"run.transfer.targets: '{target}' is imported, not trained")
            elif experiment := experiments.get(target):
                self.check_arms(experiment.agent, {x: arms.get(x) for x in transfer.arms})
        return Config(
            run,
            {name: x for name, x in experiments.items() if x and name in listed},
            {name: x for name, x in arms.items() if x and name in transfer.arms},
            self.imports,
            self.dataset_steps,
            {name: x for name, x in sweeps.items() if x},
        )

    def sweep(self, name: str, entry: object) -> SweepParams | None:
        sweep, where = self.parse(SweepParams, entry, "sweeps", name), f"sweeps.{name}"
        if sweep and sweep.experiment not in self.catalogue:
            hint = suggestion(sweep.experiment, self.catalogue)
            self.problems.append(
                f"{where}.experiment: '{sweep.experiment}' is not under experiments.{hint}"
            )
        if re.fullmatch(NAME_PATTERN, name) and not re.fullmatch(
            NAME_PATTERN, name + WINNER_SUFFIX
        ):
            self.problems.append(f"{where}: is too long a name to add {WINNER_SUFFIX} to")
        return sweep

    def check_arms(self, agent: AgentParams, arms: dict[str, ArmParams | None]) -> None:
        for name, arm in arms.items():
            if arm:
                self.parse(
                    type(agent), deep_merge(agent.chosen(), arm.agent), "arms", name, "agent"
                )

    def parse(self, model: type[M], value: object, *prefix: str) -> M | None:
        try:
            return model.model_validate(value)
        except ValidationError as error:
            self.problems += [finding.at(*prefix) for finding in findings(model, error)]
            return None

    def section(self, raw: Json, key: str) -> Json:
        entries = raw.get(key) or {}
        if not isinstance(entries, dict):
            self.problems.append(f"{key}: should be a mapping of names to settings")
            return {}
        for name in entries:
            if not (isinstance(name, str) and re.fullmatch(NAME_PATTERN, name)):
                self.problems.append(
                    f"{key}.{name}: a name is a lower-case letter, then up to 63 lower-case "
                    "letters, digits and underscores"
                )
        return {str(name): value for name, value in entries.items()}

    def check_references(self, run: object, arms: Json) -> list[str]:
        """Returns the experiments that are to run."""

        def names(*path: str) -> list[str]:
            value = dig(run, path)
            return [x for x in value if isinstance(x, str)] if isinstance(value, list) else []

        listed = names("experiments")
        for path, known, section in (
            (("experiments",), self.catalogue, "experiments"),
            (("transfer", "sources"), self.catalogue, "experiments"),
            (("transfer", "targets"), self.catalogue, "experiments"),
            (("transfer", "arms"), arms, "arms"),
        ):
            where = ".".join(("run", *path))
            for name in names(*path):
                if name not in known:
                    hint = suggestion(name, known)
                    self.problems.append(f"{where}: '{name}' is not under {section}.{hint}")
                elif section == "experiments" and name not in listed:
                    self.problems.append(f"{where}: '{name}' must also be in run.experiments")
        return listed

    def ancestry(self, name: str) -> list[str] | None:
        """`name`, what it extends, and so on."""
        chain = [name]
        while True:
            where, entry = f"experiments.{chain[-1]}", self.catalogue[chain[-1]]
            if not isinstance(entry, dict):
                self.problems.append(f"{where}: should be a mapping of keys to values")
                return None
            if (parent := entry.get("extends")) is None:
                return chain
            if not isinstance(parent, str) or parent not in self.catalogue:
                hint = suggestion(parent, self.catalogue)
                self.problems.append(f"{where}.extends: '{parent}' is not an experiment.{hint}")
                return None
            if parent in chain:
                cycle = sorted(chain[chain.index(parent) :])
                self.problems.append(
                    f"experiments.{cycle[0]}.extends: a cycle through {', '.join(cycle)}"
                )
                return None
            chain.append(parent)

    def experiment(self, name: str, listed: bool) -> Experiment[AgentParams] | None:
        if not (chain := self.ancestry(name)):
            return None
        merged: Json = {}
        for ancestor in reversed(chain):
            merged = deep_merge(merged, self.catalogue[ancestor])
        merged.pop("extends", None)
        merged = {"env": {}, "agent": {}, "train": {}} | merged
        if merged.get("from") is None:
            merged.pop("from", None)
        elif not (merged := self.imported(chain, merged, listed)):
            return None

        algorithm = str(canonical(dig(merged, ("agent", "algorithm"))))
        found = self.class_problems(merged["agent"]) if listed else []
        theirs = bool(re.fullmatch(REFERENCE, algorithm))
        # Importing takes seconds, so a user's algorithm is checked only if it is to run.
        known = algorithm in ALGORITHMS or (theirs and listed and not found)
        model: Any = experiment_model(algorithm) if known else Experiment[AgentParams]
        if (given := dig(merged, ("agent", "algorithm"))) is None:
            found.append(Finding(("agent", "algorithm"), "is required", missing=True))
        elif not (known or theirs):
            hint = suggestion(given, ALGORITHMS) or f" There is {', '.join(ALGORITHMS)}."
            found.append(Finding(("agent", "algorithm"), f"unknown algorithm '{given}'.{hint}"))
        experiment = None
        try:
            experiment = model.model_validate(merged)
        except ValidationError as error:
            # Without an algorithm, nothing can be said of the agent's other keys.
            found += [x for x in findings(model, error) if known or x.path[:1] != ("agent",)]
        counts = [("warmup", "steps"), ("train", "steps"), ("agent", "replay_capacity")]
        texts = budget_problems(*(_count(dig(merged, path)) for path in counts))
        texts += env_problems(merged, self.root if listed else None)
        if listed and experiment and name not in self.imports:
            texts += self.dataset_problems(name, experiment.agent)
        for text in texts:
            path, _, reason = text.partition(": ")
            found.append(Finding(tuple(path.split(".")), reason))

        # An experiment that only serves as a base may be incomplete.
        is_base = not listed and any(dig(x, ("extends",)) == name for x in self.catalogue.values())
        for finding in found:
            if not (finding.missing and is_base):
                authors = (x for x in chain if dig(self.catalogue[x], finding.path) is not None)
                self.problems.append(finding.at("experiments", next(authors, name)))
        return experiment

    def imported(self, chain: list[str], merged: Json, listed: bool) -> Json:
        """`merged` with what its policy says. Empty if that is not read, or cannot be."""
        importer = next(name for name in chain if "from" in self.catalogue[name])
        if not (isinstance(merged["from"], str) and merged["from"]):
            self.problems.append(f"experiments.{importer}.from: should be a path or a models:/ URI")
            return {}
        if not listed:
            return {}
        try:
            named = set(strings_in(self.catalogue))
            merged, self.imports[chain[0]] = import_experiment(merged, self.root, named)
        except (RlpipeError, OSError) as error:
            self.problems.append(f"experiments.{importer}.from: {error}")
            return {}
        for name in chain[: chain.index(importer) + 1]:
            self.problems += [
                f"experiments.{name}.{key}: a policy that comes `from` elsewhere is not trained"
                for key in unusable_keys(self.catalogue[name], merged["agent"])
            ]
        return merged

    def dataset_problems(self, name: str, agent: AgentParams) -> list[str]:
        if isinstance(agent, OfflineParams):
            try:
                metadata = read_metadata(dataset_folder(agent.dataset, self.root))
            except RlpipeError as error:
                return [f"agent.dataset: {error}"]
            self.dataset_steps[name] = metadata["total_steps"]
        return []

    def class_problems(self, agent: object) -> list[Finding]:
        """Imports the user's algorithm and encoder, if there are any."""
        found = []
        for path, look_up in (
            (("algorithm",), params_class),
            (("network", "encoder"), lambda name: find_class(name, "torch.nn:Module")),
        ):
            if re.fullmatch(REFERENCE, reference := str(dig(agent, path)).strip()):
                try:
                    import_named([reference], self.root)
                    look_up(reference)
                except RlpipeError as error:
                    found.append(Finding(("agent", *path), str(error)))
        return found
