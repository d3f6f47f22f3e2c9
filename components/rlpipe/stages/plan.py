"""Turn checked parameters into a list of runs, with digests of all that they read."""

from itertools import product
from pathlib import Path

from rlpipe.algorithms.registry import ALGORITHMS
from rlpipe.config.checks import Config
from rlpipe.layout import Models
from rlpipe.params import Json
from rlpipe.plan import Plan, Run, env_of
from rlpipe.sources import Sources
from rlpipe.stages.params import Spec


def make_plan(config: Config, project: Path, accepted: dict[str, Json]) -> Plan:
    experiments = {name: config.experiments[name].chosen() for name in config.run.experiments}
    runs = [Run(name=name, experiment=name) for name in experiments]
    transfer = config.run.transfer
    for source, target, arm in product(transfer.sources, transfer.targets, transfer.arms):
        runs.append(Run(name=f"{source}-{target}-{arm}", experiment=target, source=source, arm=arm))
    sources = Sources(project)
    parts = [part.partition(":")[0] for entry in ALGORITHMS.values() for part in entry[:2]]
    return Plan(
        seeds=config.run.seeds,
        runs=runs,
        experiments=experiments,
        imports=config.imports,
        dataset_steps=config.dataset_steps,
        arms=config.arms,
        sources={
            name: {
                stage: sources.of_stage(stage, experiment)
                for stage in ("probe", "warmup", "train", "evaluate")
                if not (stage == "train" and name in config.imports)
            }
            for name, experiment in experiments.items()
        },
        resolver=sources.own_code("rlpipe.stages.resolve", *parts, with_settings=True),
        accepted=accepted,
    )


def plan_files(plan: Plan, models: Models) -> dict[Path, Json]:
    """What the stage writes."""
    files = {models.plan: plan.model_dump(mode="json")}
    for name, experiment in plan.experiments.items():
        # The probe finds the same things however many environments will run.
        env = env_of(experiment, "probe").model_copy(update={"count": 4})
        spec = Spec(env=env, sources=plan.sources[name]["probe"])
        files[models.probe_spec(name)] = spec.model_dump(mode="json")
    return files
