"""`rlpipe play`."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from rlpipe.errors import Interrupted, RlpipeError
from rlpipe_flows.film import enlarged, filming, require_film_name
from rlpipe_flows.policies import opened


@contextmanager
def _window() -> Iterator[Callable[[np.ndarray, float], None]]:
    import pygame

    pygame.display.init()
    if pygame.display.get_driver() in ("dummy", "offscreen"):
        raise RlpipeError("there is no screen to play on; --film FILE.mp4 writes a video")
    pygame.display.set_caption("rlpipe play")
    clock = pygame.time.Clock()

    def show(picture: np.ndarray, rate: float) -> None:
        surface = pygame.surfarray.make_surface(enlarged(picture, 500).swapaxes(0, 1))
        screen = pygame.display.get_surface() or pygame.display.set_mode(surface.get_size())
        screen.blit(surface, (0, 0))
        pygame.display.flip()
        clock.tick(rate)
        if any(event.type == pygame.QUIT for event in pygame.event.get()):
            raise Interrupted("the window was closed")

    yield show


def main(
    source: str | None,
    film: Path | None,
    episodes: int,
    epsilon: float,
    seed: int | None,
    checkpoint: str | None,
    workspace_id: str | None,
) -> None:
    if film:
        require_film_name(film)
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    warnings.filterwarnings("ignore", module="gymnasium")
    screen = filming(film.resolve()) if film else _window()
    with opened(source, seed, checkpoint, workspace_id) as (policy, _), screen as display:
        from rlpipe.envs.seeds import Purpose, derive_seed
        from rlpipe.evaluation.camera import NothingToShow, Shot, watch

        env = policy.trusted_env()
        if own_window := env.unity and not film:
            assert env.unity
            unity = env.unity.model_copy(update={"no_graphics": False, "real_time": True})
            env = env.model_copy(update={"unity": unity})

        def show(shot: Shot) -> None:
            if not own_window:
                if shot.picture is None:
                    raise NothingToShow
                display(shot.picture, shot.rate)

        seeds = [derive_seed(seed or 0, Purpose.USER, index) for index in range(episodes)]
        for episode in watch(policy, env, seeds, epsilon, show):
            print(f"Return {episode.total_reward:,.2f} in {episode.length:,} steps.")
    if film:
        print(f"Wrote {film}.")
