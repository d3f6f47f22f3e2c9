"""Learning curves, as vector figures."""

from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from rlpipe.plan import Run
from rlpipe_flows.report.tables import Study
from rlpipe_flows.report.verdicts import Row

_BINS = 60
_AXES = {"steps": ("env_steps", "environment steps"), "seconds": ("seconds", "wall time, s")}
_PANELS = {"validation": "Greedy validation", "curve": "Training episodes"}
Line = tuple[np.ndarray, np.ndarray]


def _binned(points: list[Row], key: str, least: int) -> Line:
    """The mean place and return in each stretch of `key` that holds a point. A stretch has
    about `least` points or more.
    """
    places, returns = (np.array([x[name] for x in points]) for name in (key, "return"))
    if least == 1 and len(points) <= _BINS:
        return places, returns
    counts, edges = np.histogram(places, min(_BINS, max(10, len(points) // least)))
    place_sums, return_sums = (np.histogram(places, edges, weights=x)[0] for x in (places, returns))
    filled = counts > 0
    return place_sums[filled] / counts[filled], return_sums[filled] / counts[filled]


def band(lines: list[Line]) -> tuple[np.ndarray, np.ndarray]:
    """Shared places, and each line's return there. One that has ended keeps its last."""
    places = np.unique(np.concatenate([x for x, _ in lines]))
    places = places[places >= max(x[0] for x, _ in lines)]
    if len(places) > 4 * _BINS:
        places = np.linspace(places[0], places[-1], 4 * _BINS)
    return places, np.array([np.interp(places, *line) for line in lines])


def _draw(axes: Axes, study: Study, table: str, key: str, run: Run, colour: str) -> None:
    curves = {seed: x for (name, seed), x in study.curves[table].items() if name == run.name and x}
    least = 1 if table == "validation" else 6
    lines = {seed: _binned(points, key, least) for seed, points in curves.items()}
    label = f"from {run.source}, {run.arm}" if run.arm else "from scratch"
    for seed in [x for x in lines if (run.name, x) in study.under_way]:
        axes.plot(*lines.pop(seed), ".--", color=colour, lw=1, ms=3, label=f"{label} (unfinished)")
    if lines:
        places, returns = band(list(lines.values()))
        marker = "." if table == "validation" and len(lines) == 1 else ""
        axes.plot(places, returns.mean(0), color=colour, marker=marker, label=label)
        axes.fill_between(places, returns.min(0), returns.max(0), color=colour, alpha=0.18, lw=0)


def _figure(study: Study, experiment: str, key: str, unit: str) -> Figure:
    figure = Figure(figsize=(10, 3.3), layout="constrained")
    runs = [run for run in study.plan.runs if run.experiment == experiment]
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, (table, title) in zip(panels, _PANELS.items(), strict=True):
        for index, run in enumerate(runs):
            _draw(axes, study, table, key, run, f"C{index}")
        axes.axhline(study.random(experiment), color="grey", linestyle=":", label="random policy")
        axes.set(title=title, xlabel=unit)
        if key == "env_steps":
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    goals = [x["threshold"] for x in study.transfers if x["target"] == experiment and "area" in x]
    for goal in goals[:1]:
        panels[0].axhline(goal, color="grey", linestyle="--", label="threshold")
    panels[0].set_ylabel("return")
    legend = {line.get_label(): line for axes in panels for line in axes.lines}
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=4, frameon=False)
    return figure


def write_figures(study: Study, experiment: str, folder: Path) -> list[str]:
    """An experiment's curves with those of the transfers to it. Returns their `<svg>` elements."""
    folder.mkdir(parents=True, exist_ok=True)
    elements = []
    for name, (key, unit) in _AXES.items():
        figure, path = _figure(study, experiment, key, unit), folder / f"{experiment}-{name}.svg"
        with rc_context({"svg.fonttype": "none", "svg.hashsalt": path.stem, "pdf.fonttype": 42}):
            figure.savefig(path, metadata={"Date": None, "Creator": None})
            figure.set_layout_engine("none")  # It is laid out by now, which is half of the work.
            figure.savefig(path.with_suffix(".pdf"), metadata={"CreationDate": None})
        text = path.read_text("utf-8")
        elements.append(text[text.index("<svg") :])
    return elements
