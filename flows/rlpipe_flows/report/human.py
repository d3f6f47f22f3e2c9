"""Atari scores on the scale from random play to a human tester's.

The figures in `atari57.csv` are from `dqn_zoo/atari_data.py` of google-deepmind/dqn_zoo
(Apache-2.0). They were measured after 1 to 30 idle frames, without sticky actions, and with games
cut at 108,000 frames.
"""

import csv
import re
from functools import cache
from pathlib import Path

from rlpipe.params import Json

_GAME = re.compile(r"(?:ALE/)?(\w+?)(?:NoFrameskip|Deterministic)?(?:-v\d)?")


@cache
def _references() -> dict[str, tuple[float, float]]:
    rows = csv.DictReader(Path(__file__).with_name("atari57.csv").read_text("utf-8").splitlines())
    return {x["game"].replace("_", ""): (float(x["random"]), float(x["human"])) for x in rows}


def human_normalised(score: float, protocol: Json) -> Json:
    """The score as a share, and how its protocol departs from theirs. Empty for other tasks."""
    game = "sticky_actions" in protocol and _GAME.fullmatch(protocol["env"].rpartition(":")[2])
    if not (game and (reference := _references().get(game[1].lower()))):
        return {}
    frames = protocol["episode_cap_steps"] * protocol["frame_skip"]
    departures = {
        "sticky actions": protocol["sticky_actions"],
        f"{protocol['noops']} idle frames": protocol["noops"] != 30,
        f"cut at {frames:,} frames": frames != 108_000,
        **{f"{key} {protocol.get(key)}": protocol.get(key) for key in ("mode", "difficulty")},
        str(protocol.get("variant")): protocol.get("variant"),
    }
    random, human = reference
    return {
        "human_normalised": (score - random) / (human - random),
        "unlike_human_protocol": ", ".join(text for text, found in departures.items() if found),
    }
