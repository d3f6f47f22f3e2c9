"""What a row of results says beyond its return, for the report and the terminal."""

from collections.abc import Iterator

from rlpipe.params import Json


def info_texts(row: Json) -> dict[str, str]:
    keys = [x[5:-5] for x in row if x.startswith("info_") and x.endswith("_mean")]
    return {x: f"{row[f'info_{x}_mean']:,.2f} +- {row[f'info_{x}_std']:,.2f}" for x in keys}


def goal_text(row: Json) -> str:
    """Whether a Unity task was solved; empty without a threshold."""
    if "solved_at" not in (scene := row.get("scene", {})):
        return ""
    name = f"{row['run']} seed {row['seed']}"
    goal = f"a mean of {scene['threshold']:g} over {scene['window']} scene episodes"
    if scene["solved_at"]:
        return f"{name} solved the task at episode {scene['solved_at']:,}, with {goal}."
    return f"{name} did not reach {goal}; it trained for {scene['training_episodes']:,}."


def best_text(row: Json) -> str:
    if row["policy"] != "best" or "best_env_steps" not in row:
        return ""
    name, step = f"{row['run']} seed {row['seed']}", row["best_env_steps"]
    return f"{name} is scored with its best policy in validation, from step {step:,}."


def _remarks(row: Json) -> Iterator[str]:
    if values := ", ".join(map(" ".join, info_texts(row).items())):
        yield f"{row['run']} seed {row['seed']}, per episode: {values}."
    yield from filter(None, [best_text(row), goal_text(row)])


def _verdict_text(transfer: Json) -> str:
    text = f"{transfer['run']} against scratch: {transfer['verdict']}"
    if ratio := transfer.get("area_ratio"):
        interval = ", {:.2f} to {:.2f}".format(*ratio["interval"]) if ratio["interval"] else ""
        text += f" (ratio of the areas under the curves {ratio['value']:.2f}{interval})"
    return f"{text}."


def study_remarks(summary: Json) -> list[str]:
    notes = [text for row in summary["results"] for text in _remarks(row)]
    return [*notes, *map(_verdict_text, summary["transfers"]), *summary["warnings"]]


def score_rows(summary: Json, versions: dict[str, str]) -> list[list[str]]:
    """A heading, and a row per run and seed."""
    rows = [["run", "seed", "return", "episodes", "random", "steps", "seconds", "model"]]
    for row in summary["results"]:
        version = versions.get(f"{row['run']}/{row['seed']}")
        rows.append(
            [
                row["run"],
                str(row["seed"]),
                f"{row['return_mean']:.2f} +- {row['return_std']:.2f}",
                f"{row['episodes']} ({row['distinct_episodes']} distinct)",
                f"{row['random_return']:.2f}",
                f"{row['env_steps']:,}",
                f"{row['seconds']:,.0f}",
                f"models:/{row['run']}/{version}" if version else "not registered",
            ]
        )
    return rows
