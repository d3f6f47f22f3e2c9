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


def remarks(row: Json) -> Iterator[str]:
    if values := ", ".join(map(" ".join, info_texts(row).items())):
        yield f"{row['run']} seed {row['seed']}, per episode: {values}."
    yield from filter(None, [goal_text(row)])
