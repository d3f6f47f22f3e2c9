"""The report's page, with its figures inline."""

import io
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from rlpipe.files import write_text
from rlpipe_flows.report.remarks import goal_text, info_texts
from rlpipe_flows.report.tables import Study
from rlpipe_flows.report.verdicts import LEAST_SEEDS, Row

_BINS = 60


def _binned(points: list[Row]) -> tuple[np.ndarray, np.ndarray]:
    """Mean step and return in each stretch of steps that holds a point."""
    steps, returns = (np.array([x[key] for x in points]) for key in ("env_steps", "return"))
    if len(points) <= _BINS // 2:
        return steps, returns
    counts, edges = np.histogram(steps, _BINS)
    step_sums, return_sums = (np.histogram(steps, edges, weights=x)[0] for x in (steps, returns))
    filled = counts > 0
    return step_sums[filled] / counts[filled], return_sums[filled] / counts[filled]


def _figure(study: Study, experiment: str) -> str:
    """An experiment's curves, with those of the transfers to it; one line per seed."""
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    runs = [run for run in study.plan.runs if run.experiment == experiment]
    random = study.of(experiment)[0]["random_return"]
    threshold = next(
        (x.get("threshold") for x in study.transfers if x["target"] == experiment), None
    )
    panels = {"validation": "Greedy validation", "curve": "Training episodes"}
    for axes, (table, title) in zip(
        figure.subplots(1, 2, sharex=True, sharey=True), panels.items(), strict=True
    ):
        for index, run in enumerate(runs):
            label = f"from {run.source}, {run.arm}" if run.arm else "from scratch"
            for seed in study.plan.seeds:
                axes.plot(
                    *_binned(study.curves[table][run.name, seed]),
                    color=f"C{index}",
                    marker="." if table == "validation" else "",
                    alpha=1 if len(study.plan.seeds) == 1 else 0.7,
                    label=label if seed == study.plan.seeds[0] else None,
                )
        axes.axhline(random, color="grey", linestyle=":", label="random policy")
        axes.set(title=title, xlabel="environment steps")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    if threshold is not None:
        figure.axes[0].axhline(threshold, color="grey", linestyle="--", label="threshold")
    figure.axes[0].set_ylabel("return")
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(),
        loc="outside lower center",
        ncols=4,
        frameon=False,
    )
    svg = io.StringIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": experiment}):
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return svg.getvalue()[svg.getvalue().index("<svg") :]


def write_page(study: Study, path: Path) -> None:
    loader = PackageLoader("rlpipe_flows.report", ".")
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    trained = [name for name in study.plan.experiments if name not in study.plan.imports]
    page = templates.get_template("page.html.jinja").render(
        study=study,
        figures={name: _figure(study, name) for name in trained},
        info_keys=list({key: 0 for row in study.results for key in info_texts(row)}),
        info_texts=info_texts,
        goal_text=goal_text,
        least_seeds=LEAST_SEEDS,
    )
    write_text(path, page)
