"""Storing a policy's play."""

import re
import tempfile
from contextlib import closing
from pathlib import Path

import minari
import numpy as np
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

from rlpipe.envs.params import EnvParams
from rlpipe.envs.seeds import Purpose, derive_seed
from rlpipe.errors import RlpipeError
from rlpipe.evaluation.arena import open_arena
from rlpipe.evaluation.episodes import Played, Player, summarize
from rlpipe.monitor import Monitor
from rlpipe.params import Json

_VERSION = 1


def _buffer(episode: Played) -> EpisodeBuffer:
    last = np.arange(episode.length) == episode.length - 1
    return EpisodeBuffer(
        seed=episode.seed,
        observations=np.array(episode.observations),
        actions=np.array(episode.actions),
        rewards=episode.rewards,
        terminations=list(last & (not episode.capped)),
        truncations=list(last & episode.capped),
    )


def record(
    player: Player | None,
    env: EnvParams,
    folder: Path,
    episodes: int,
    monitor: Monitor,
    seed: int = 0,
    epsilon: float = 0.0,
    about: Json | None = None,
) -> dict[str, float]:
    """Write a new dataset, whole or not at all, and return the episodes' scores.

    It holds the observations as the player saw them, and `about` in its metadata. Without
    `player`, every action is random.
    """
    if folder.exists():
        raise RlpipeError(f"{folder} already exists; nothing was changed")
    folder.parent.mkdir(parents=True, exist_ok=True)
    seeds = [derive_seed(seed, Purpose.RECORD, index) for index in range(episodes)]

    def on_step(finished: int) -> None:
        monitor.progress(finished, episodes, "episodes")
        monitor.check_stop()

    with (
        closing(open_arena(env, episodes)) as arena,
        tempfile.TemporaryDirectory(".partial", folder.name, folder.parent.resolve()) as scratch,
    ):
        (partial := Path(scratch, folder.name)).mkdir()
        venue = arena.venue(seeds[0])
        spaces = venue.single_observation_space, venue.single_action_space
        storage = MinariStorage.new(partial / "data", *spaces, jpeg_encoding=False)
        played = arena.play(
            player, seeds, epsilon, on_step, lambda x: storage.update_episodes([_buffer(x)])
        )
        name = re.sub(r"[^\w-]", "_", folder.name)
        ours = {"version": _VERSION, "env": arena.env.model_dump(mode="json"), "epsilon": epsilon}
        storage.update_metadata(
            {
                "dataset_id": name if re.search(r"-v\d+$", name) else f"{name}-v0",
                "minari_version": minari.__version__,
                "rlpipe": ours | (about or {}),
            }
        )
        partial.rename(folder)
    return summarize(played)
