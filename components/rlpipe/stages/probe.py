"""Look at an environment before anything is trained on it."""

from contextlib import closing
from pathlib import Path

from rlpipe.envs.factory import complete, describe_spaces
from rlpipe.envs.inspection import UNREPEATABLE, inspect_env
from rlpipe.envs.seeds import Purpose, derive_seed
from rlpipe.envs.unity.scene import Scene
from rlpipe.errors import RlpipeError
from rlpipe.evaluation.arena import open_arena
from rlpipe.evaluation.episodes import summarize
from rlpipe.files import write_json
from rlpipe.monitor import Monitor
from rlpipe.stages.params import Probe, Spec
from rlpipe.stopwatch import Stopwatch


def probe(spec: Spec, path: Path, monitor: Monitor) -> None:
    env, stopwatch = complete(spec.env), Stopwatch()
    stopwatch.turn_to("environment")
    native = env.atari or env.unity  # No Gymnasium class is what runs.
    found = [] if native else inspect_env(env)
    seeds = [derive_seed(0, Purpose.PROBE, index) for index in range(4 if native else 20)]
    with closing(open_arena(env, 4 if env.atari else 1)) as arena:
        venue = arena.venue(seeds[0])
        spaces = describe_spaces(venue, env)
        played = []
        # One episode alone shows soonest whether they end; a scene's run side by side anyway.
        for some in [seeds] if native else [seeds[:1], seeds[1:]]:
            played += arena.play(None, some, on_step=lambda _: monitor.check_stop())
            if not env.max_episode_steps and played[0].length >= arena.cap:
                raise RlpipeError(
                    f"an episode of {env.id} did not end within {arena.cap:,} random steps. "
                    "Set env.max_episode_steps."
                )
    if isinstance(venue, Scene) and env.unity:
        unity = env.unity.model_copy(update={"staggered": env.unity.staggered or venue.staggered})
        env = env.model_copy(update={"count": venue.slots, "unity": unity})
    if warning := next((x for x in found if x.startswith(UNREPEATABLE)), None):
        monitor.note(warning)
    result = Probe(env=env, spaces=spaces, random_score=summarize(played), warnings=found)
    write_json(path, result.model_dump(mode="json"))
    stopwatch.turn_to(None)
    monitor.spent(stopwatch.seconds)
