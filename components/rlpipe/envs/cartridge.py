"""One Atari game stepped from Python, for the modes and difficulties that ALE's vector environment
lacks. Its frames are that environment's, to within a grey level.
"""

from functools import cache
from typing import Any

import gymnasium as gym
import numpy as np
from ale_py import Action, ALEInterface, LoggerMode, roms
from gymnasium.spaces import Box, Discrete

from rlpipe.envs.params import AtariParams
from rlpipe.errors import RlpipeError


@cache
def _shares(source: int, target: int) -> np.ndarray:
    """[target, source]: how much of each new pixel an old one covers."""
    edges = np.linspace(0, source, target + 1)
    covered = (edges[:, None] - np.arange(source)).clip(0, 1)
    return (np.diff(covered, axis=0) * target / source).astype(np.float32)


def shrink(screens: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Grey screens [..., height, width], averaged by area."""
    rows, columns = _shares(screens.shape[-2], size[0]), _shares(screens.shape[-1], size[1])
    return (rows @ screens.astype(np.float32) @ columns.T).round().astype(np.uint8)


class Cartridge(gym.Env):
    render_mode = "rgb_array"

    def __init__(self, game: str, atari: AtariParams) -> None:
        rom = roms.get_rom_path(game)
        assert rom and atari.sticky is not None
        self._game, self._rom, self._settings = game, rom, atari
        ALEInterface.setLoggerMode(LoggerMode.Error)
        self._ale = ALEInterface()
        self._ale.setFloat("repeat_action_probability", atari.sticky)
        self._load()
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 60 / (atari.frame_skip or 1)}
        full = atari.full_action_space
        self._actions = self._ale.getLegalActionSet() if full else self._ale.getMinimalActionSet()
        self.action_space = Discrete(len(self._actions))
        self.observation_space = Box(0, 255, atari.size, np.uint8)

    def _load(self) -> None:
        ale = self._ale
        ale.loadROM(self._rom)
        for key, known, choose in (
            ("mode", ale.getAvailableModes(), ale.setMode),
            ("difficulty", ale.getAvailableDifficulties(), ale.setDifficulty),
        ):
            if (value := getattr(self._settings, key)) is not None:
                if value not in known:
                    raise RlpipeError(f"env.atari.{key}: {self._game} has {known}, not {value}")
                choose(value)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        ale, settings = self._ale, self._settings
        if seed is not None:
            ale.setInt("random_seed", seed % 2**31)
            self._load()
        ale.reset_game()
        if fire := settings.fire and Action.FIRE in self._actions:
            ale.act(Action.FIRE)
        for _ in range(self.np_random.integers(max(settings.noops, 1)) - fire):
            ale.act(Action.NOOP)
            if ale.game_over():
                ale.reset_game()
        return shrink(ale.getScreenGrayscale(), settings.size), {"lives": ale.lives()}

    def step(self, action: Any) -> Any:
        ale, reward, screens = self._ale, 0, []
        for left in reversed(range(self._settings.frame_skip or 1)):
            reward += ale.act(self._actions[action])
            if left < 2 or ale.game_over():  # Some sprites show only in every other frame.
                screens.append(ale.getScreenGrayscale())
            if ale.game_over():
                break
        frame = shrink(np.maximum(screens[0], screens[-1]), self._settings.size)
        return frame, reward, ale.game_over(), False, {"lives": ale.lives()}

    def render(self) -> Any:
        return self._ale.getScreenRGB()
