"""Experience from a scene whose agents ask for decisions at different times."""

from collections import deque
from itertools import pairwise

import numpy as np

from rlpipe.envs.factory import Envs
from rlpipe.envs.seeds import Purpose
from rlpipe.envs.stream import Chooser, EnvStream, Episode, Step
from rlpipe.envs.unity.scene import Move
from rlpipe.envs.unity.vector import UnityEnvs

_BLOCK = 32  # Steps per lane. A longer block cuts fewer n-step returns, and delays learning more.


class StaggeredStream(EnvStream):
    """Every agent is answered when it asks. A replay takes rows of equal length, so the moves are
    gathered in blocks, put in order by agent, and dealt out in lanes. Where a lane passes from one
    agent to another, it is cut as by a time limit.
    """

    envs: UnityEnvs

    def start(self) -> None:
        super().start()
        self._moves: list[Move] = []
        self._rows: deque[Step] = deque()
        self._episodes: list[Episode] = []

    def act(self, choose: Chooser) -> None:
        scene = self.envs.scene
        while not self._rows and len(self._moves) < _BLOCK * self.count:
            starts = np.zeros(self.count, bool)
            starts[[agent.slot for agent in scene.asking if not agent.length]] = True
            actions = choose(self.observations, starts)
            self._require_finite_actions(actions)
            self.envs.send(actions)
            self._moves += (moves := scene.receive())
            over = (move.agent for move in moves if move.ended)
            self._episodes += [Episode(x.total_reward, x.length, x.slot) for x in over]
            self.observations = self.envs.observations()
        if not self._rows:
            self._deal()

    def _deal(self) -> None:
        size = _BLOCK * self.count
        moves = sorted(self._moves[:size], key=lambda move: move.agent.slot)
        del self._moves[:size]
        rows = [moves[time::_BLOCK] for time in range(_BLOCK)]
        for row, following in pairwise([*rows, rows[-1]]):
            _, origins, actions, rewards, terminated, _, outcomes = zip(*row, strict=True)
            cut = [x.agent is not y.agent for x, y in zip(row, following, strict=True)]
            ahead = [move.observation for move in following]
            columns = map(np.array, (actions, rewards, terminated, cut, outcomes, ahead))
            self._rows.append(
                Step._make([*columns, None if self._rows else np.array(origins), False])
            )

    def receive(self) -> tuple[Step, list[Episode]]:
        self._tick += 1
        self.step += self.count
        episodes, self._episodes = self._episodes, []
        return self._rows.popleft(), episodes


def open_stream(envs: Envs, seed: int, purpose: Purpose, first_step: int = 0) -> EnvStream:
    apart = isinstance(envs, UnityEnvs) and envs.env.unity and envs.env.unity.staggered
    return (StaggeredStream if apart else EnvStream)(envs, seed, purpose, first_step)
