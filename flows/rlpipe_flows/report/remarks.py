"""What a row of results says beyond its return, for the report and the terminal."""

from collections.abc import Iterator

from rlpipe.params import Json


def remarks(row: Json) -> Iterator[str]:
    name = f"{row['run']} seed {row['seed']}"
    keys = [x[5:-5] for x in row if x.startswith("info_") and x.endswith("_mean")]
    values = (f"{x} {row[f'info_{x}_mean']:,.2f} +- {row[f'info_{x}_std']:,.2f}" for x in keys)
    if keys:
        yield f"{name}, per episode: {', '.join(values)}."
    if "solved_at" in (scene := row.get("scene", {})):
        goal = f"a mean of {scene['threshold']:g} over {scene['window']} scene episodes"
        if scene["solved_at"]:
            yield f"{name} solved the task at episode {scene['solved_at']:,}, with {goal}."
        else:
            yield f"{name} did not reach {goal}; it trained for {scene['training_episodes']:,}."
