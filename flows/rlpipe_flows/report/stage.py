"""The report stage. It lists runs from the plan, since `models/` may hold older ones too."""

from pathlib import Path
from typing import TYPE_CHECKING

from rlpipe.files import file_digest, read_json, value_digest
from rlpipe.layout import BASIS_FILE
from rlpipe_flows.loading import loading
from rlpipe_flows.project import Project
from rlpipe_flows.results import Result

if TYPE_CHECKING:
    from rlpipe_flows.report.tables import Unfinished

FILES = ("index.html", "scores.csv", "curves.csv", "validation.csv", "scenes.csv", "summary.json")


def report(project: Project) -> None:
    models = project.models
    plan = read_json(models.plan)
    read = [models.probe(name) for name in plan["experiments"]]
    for run in plan["runs"]:
        for seed in plan["seeds"]:
            # A run's id, in run.json, changes whenever its other outputs do.
            read.append(models.outputs("train", run["name"], seed) / "run.json")
            read.append(models.outputs("train", run["name"], seed) / "metrics.json")
            read.append(models.outputs("evaluate", run["name"], seed) / "metrics.json")
            read.append(models.outputs("evaluate", run["name"], seed) / BASIS_FILE)
    read += sorted(path for path in Path(__file__).parent.iterdir() if path.is_file())
    evaluations = [x.get("evaluate") for x in plan["experiments"].values()]  # For the thresholds.
    inputs = value_digest([plan["runs"], plan["seeds"], evaluations, *map(file_digest, read)])
    if all((models.report / name).exists() for name in FILES):
        if read_json(models.report / "summary.json")["inputs"] == inputs:
            return

    write_report(project, models.report, inputs, {})


def write_report(project: Project, folder: Path, inputs: str, unfinished: "Unfinished") -> None:
    from filelock import FileLock

    from rlpipe.plan import Plan
    from rlpipe_flows.report.films import Films

    plan, filmed = Plan.read(project.models.plan), {}
    for run, seed in plan.seeded_runs():
        steps = plan.evaluation(run.experiment).film_steps
        if steps and run.name not in filmed and (run.name, seed) not in unfinished:
            filmed[run.name] = Result.of(project.models, run.name, seed), steps
    with FileLock(project.lock_path(f"report-{project.workspace_id or 'project'}")):
        films = Films(project, filmed)
        with loading():
            from rlpipe_flows.report.page import write_page
            from rlpipe_flows.report.tables import Study

        study = Study(project.models, unfinished)
        write_page(study, films, folder)
        study.write(folder, inputs)
