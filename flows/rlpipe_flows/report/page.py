"""The report's page, with all that it shows inside it."""

import base64
import io
import shutil
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import colormaps
from matplotlib.image import imsave

from rlpipe.evaluation.statistics import LEAST_SAMPLES
from rlpipe.files import write_text
from rlpipe.params import Json
from rlpipe_flows.film import enlarged
from rlpipe_flows.report.figures import write_figures
from rlpipe_flows.report.films import FILM, INSIDES, Films
from rlpipe_flows.report.remarks import best_text, goal_text, info_texts
from rlpipe_flows.report.tables import Study


def _inline(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _tiled(planes: np.ndarray, across: int, signed: bool) -> str:
    """[plane, height, width] in a grid, on one colour scale."""
    across = min(across, len(planes))
    spaced = np.pad(planes, ((0, -len(planes) % across), (0, 1), (0, 1)), constant_values=np.nan)
    grid = np.block([list(row) for row in spaced.reshape(-1, across, *spaced.shape[1:])])
    top = float(np.abs(planes).max()) or 1
    colours = colormaps["RdBu_r" if signed else "viridis"].with_extremes(bad="white")
    imsave(file := io.BytesIO(), grid[:-1, :-1], -top * signed, top, colours, "png")
    return _inline(file.getvalue(), "image/png")


def _media(film: Json) -> Json:
    if "problem" in film:
        return film
    with np.load(film["folder"] / INSIDES) as stored:
        insides = dict(stored)
    imsave(poster := io.BytesIO(), enlarged(insides.pop("picture")), format="png")
    views = {}
    if insides:
        filters = insides.pop("filters").swapaxes(0, 1)
        views["The frames as the network sees them"] = _tiled(insides.pop("input"), 4, True)
        views["conv1's filters, a row per input channel"] = _tiled(
            filters.reshape(-1, *filters.shape[2:]), filters.shape[1], True
        )
        for layer, planes in insides.items():  # The root brings out faint ones.
            across = 16 if planes.shape[2] < 16 else 8
            views[f"{layer}'s activations"] = _tiled(np.sqrt(planes), across, False)
    video = _inline((film["folder"] / FILM).read_bytes(), "video/webm")
    return film | {
        "video": video,
        "poster": _inline(poster.getvalue(), "image/png"),
        "views": views,
    }


def write_page(study: Study, films: Films, folder: Path) -> None:
    """And the folder of figures beside it."""
    shutil.rmtree(folder / "figures", ignore_errors=True)
    drawn = {study.plan.run(name).experiment for name, _ in study.curves["curve"]}
    drawn -= study.plan.imports.keys()
    loader = PackageLoader("rlpipe_flows.report", ".")
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    page = templates.get_template("page.html.jinja").render(
        study=study,
        figures={name: write_figures(study, name, folder / "figures") for name in sorted(drawn)},
        films={run: _media(film) for run, film in films.finish().items()},
        info_keys=list({key: 0 for row in study.results for key in info_texts(row)}),
        info_texts=info_texts,
        goal_text=goal_text,
        best_text=best_text,
        least_seeds=LEAST_SAMPLES,
    )
    write_text(folder / "index.html", page)
