"""Epsilon-greedy exploration whose random actions may last (Dabney et al. 2021)."""

import numpy as np


class Explorer:
    """Holds a random action for n steps, up to `longest`, with a chance proportional to 1 / n^2."""

    def __init__(self, actions: range, longest: int) -> None:
        self._actions = actions
        lengths = np.arange(1, longest + 1)
        chances = lengths**-2.0 / (lengths**-2.0).sum()
        self._bounds, self._mean_length = chances.cumsum()[:-1], chances @ lengths
        self.held = np.zeros((2, 1), np.int64)
        """Per environment, the action and the steps for which it is still held."""

    def choose(
        self, greedy: np.ndarray, starts: np.ndarray, epsilon: float, rng: np.random.Generator
    ) -> np.ndarray:
        """In the long run, `epsilon` of the actions are random."""
        count, (action, left) = len(greedy), self.held
        left = np.where(starts, 0, left)
        drawn = rng.integers(self._actions.start, self._actions.stop, size=count)
        chance = epsilon / (epsilon + self._mean_length * (1 - epsilon))
        begun = (left == 0) & (rng.random(count) < chance)
        length = 1 + self._bounds.searchsorted(rng.random(count)) if len(self._bounds) else 1
        action, left = np.where(begun, drawn, action), np.where(begun, length, left)
        self.held = np.array([action, np.maximum(left - 1, 0)])
        return np.where(left > 0, action, greedy)
