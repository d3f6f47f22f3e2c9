"""The stages that run an environment: probe, warm-up, train and evaluate."""

import os
import traceback
import warnings
from contextlib import closing
from pathlib import Path

from rlpipe.errors import RlpipeError
from rlpipe.files import file_digest, read_json, value_digest, write_json
from rlpipe.layout import BASIS_FILE, POLICY_FILES
from rlpipe.monitor import Monitor
from rlpipe.plan import Plan, Run, env_of
from rlpipe.sources import Sources
from rlpipe.stages.params import EvaluateSpec, Needs, Spec, WarmupSpec
from rlpipe_flows.capacity import require_memory
from rlpipe_flows.console import ConsoleMonitor
from rlpipe_flows.lifetime import die_with_parent, stop_on_signals
from rlpipe_flows.loading import loading
from rlpipe_flows.locks import holding
from rlpipe_flows.orders import Orders
from rlpipe_flows.project import Project
from rlpipe_flows.reads import watch_reads


def run_env_stage(project: Project, kind: str, name: str, seed: int) -> Path:
    """Returns the folder of the stage's outputs."""
    label = f"{kind} {name}" + f" seed {seed}" * (kind != "probe")
    monitor = ConsoleMonitor(label)
    stop_on_signals(monitor)
    die_with_parent(monitor)
    os.chdir(project.root)  # An environment's relative paths start at the project.
    warnings.filterwarnings("ignore", module="gymnasium")  # The probe records what matters.
    models = project.models
    folder = models.probe(name).parent if kind == "probe" else models.outputs(kind, name, seed)
    lock = f"stage-{value_digest(str(folder))[:16]}"
    with closing(monitor.display), holding(project, lock, monitor, f"an earlier {label} to end"):
        plan = Plan.read(models.plan)
        try:
            _run(project, plan, kind, plan.run(name), seed, monitor)
        except (RlpipeError, OSError):
            raise
        except Exception as error:
            raise RlpipeError(_explain(error, label, kind)) from error
        monitor.check_stop()
    return folder


def _explain(error: Exception, label: str, kind: str) -> str:
    """The traceback from our last frame on, which is where the user's code begins."""
    report = traceback.TracebackException.from_exception(error)
    packages = {"rlpipe", "rlpipe_flows"}
    ours = [i for i, x in enumerate(report.stack) if packages & {*Path(x.filename).parts[-4:]}]
    del report.stack[: max(ours, default=0)]
    advice = "Its checkpoints are kept, and the same command resumes." * (kind == "train")
    return f"{label} failed.\n{''.join(report.format())}{advice}".rstrip()


def _run(project: Project, plan: Plan, kind: str, run: Run, seed: int, monitor: Monitor) -> None:
    models, experiment = project.models, plan.experiments[run.experiment]
    if kind == "train" and (imported := plan.imports.get(run.experiment)):
        from rlpipe_flows.training import run_import

        run_import(project, run, seed, imported.location)
        return
    planned, role = plan.sources[run.experiment][kind], Orders.received().role
    if role == "driver" and kind != "probe":
        raise RlpipeError("its inputs changed while a node worked on it. Run the pipeline again.")

    def require_unchanged(found: dict[str, str], expected: dict[str, str]) -> None:
        if changed := sorted({key for key, _ in found.items() ^ expected.items()}):
            raise RlpipeError(
                f"{', '.join(changed)} changed after the pipeline started, so this stage's result "
                "would be filed under the wrong inputs. Run the pipeline again."
                + " If the environment itself writes there, list it under env.untracked."
                * any(key.startswith("file ") for key in changed)
                + " Or else this node lacks it: only files with a relative path are sent along."
                * (role == "node")
            )

    def verify_inputs() -> None:
        require_unchanged(Sources(project.root).of_envs(kind, experiment), at_start)

    sources = Sources(project.root)
    require_unchanged(sources.of_stage(kind, experiment), planned)
    at_start = sources.of_envs(kind, experiment)
    folder = models.outputs(kind, run.name, seed)
    if kind == "train":
        from rlpipe_flows.training import run_training

        require_memory(run.experiment, Needs(**read_json(models.needs)[run.experiment]))
        run_training(project, run, seed, monitor, verify_inputs)
        return
    if kind == "probe":
        with loading():
            from rlpipe.stages.probe import probe

        files = [key.removeprefix("file ") for key in planned if key.startswith("file ")]
        check_reads = watch_reads(project, [*files, *env_of(experiment, kind).untracked])
        probe(Spec.parse(models.probe_spec(run.name).read_bytes()), models.probe(run.name), monitor)
        check_reads()
    elif kind == "warmup":
        with loading():
            from rlpipe.stages.warmup import warmup

        warmup(WarmupSpec.parse(models.spec(kind, run.name, seed).read_bytes()), folder, monitor)
    else:
        with loading():
            from rlpipe.stages.evaluate import evaluate

        spec = EvaluateSpec.parse(models.spec(kind, run.name, seed).read_bytes())
        evaluate(spec, trained := models.outputs("train", run.name, seed), folder, monitor)
        basis = {
            "policy_sha256": file_digest(trained / POLICY_FILES[spec.policy]),
            "spec_sha256": file_digest(models.spec(kind, run.name, seed)),
            "env_sources": {key: spec.sources.get(key, x) for key, x in at_start.items()},
        }
        write_json(folder / BASIS_FILE, basis)
    verify_inputs()
