"""Look at an environment before anything is trained on it."""

import re
import warnings
from contextlib import closing
from pathlib import Path

from gymnasium.utils.env_checker import check_env

from rlpipe.envs.factory import complete, describe_spaces
from rlpipe.envs.params import EnvParams
from rlpipe.envs.python import make_wrapped
from rlpipe.envs.seeds import Purpose, derive_seed
from rlpipe.errors import RlpipeError
from rlpipe.evaluation.episodes import Arena, summarize
from rlpipe.files import write_json
from rlpipe.monitor import Monitor
from rlpipe.stages.params import Probe, Spec


def _api_warnings(env: EnvParams) -> list[str]:
    """Gymnasium's check. An environment that only fails to repeat itself can still be trained."""
    with closing(make_wrapped(env)) as made, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            check_env(made.unwrapped, skip_render_check=True, skip_close_check=True)
        except Exception as error:
            if not re.search("deterministic|random number generator", str(error), re.IGNORECASE):
                raise RlpipeError(f"{env.id} fails Gymnasium's check: {error!r}") from error
            warnings.warn(f"Runs will not be repeatable: {error}", stacklevel=1)
    plain = (re.sub(r"\x1b\[\d+m|WARN: ", "", str(warning.message)) for warning in caught)
    return sorted(set(plain))


def probe(spec: Spec, path: Path, monitor: Monitor) -> None:
    env = complete(spec.env)
    found = [] if env.atari else _api_warnings(env)  # ALE's own class is not what runs.
    seeds = [derive_seed(0, Purpose.PROBE, index) for index in range(4 if env.atari else 20)]
    with closing(Arena(env, 4 if env.atari else 1)) as arena:
        spaces = describe_spaces(arena.envs[0], env)
        played = []
        if not env.max_episode_steps:
            played = arena.play(None, [seeds.pop(0)], on_step=lambda _: monitor.check_stop())
            if played[0].length >= arena.cap:
                raise RlpipeError(
                    f"an episode of {env.id} did not end within {arena.cap:,} random steps. "
                    "Set env.max_episode_steps."
                )
        played += arena.play(None, seeds, on_step=lambda _: monitor.check_stop())
    for warning in found:
        if warning.startswith("Runs will not"):
            monitor.note(warning)
    result = Probe(env=env, spaces=spaces, random_score=summarize(played), warnings=found)
    write_json(path, result.model_dump(mode="json"))
