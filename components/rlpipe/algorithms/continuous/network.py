"""The deterministic actor."""

from torch import Tensor

from rlpipe.algorithms.continuous.params import ContinuousParams
from rlpipe.envs.params import Spaces
from rlpipe.networks.tower import Tower


class Actor(Tower):
    def __init__(self, params: ContinuousParams, spaces: Spaces) -> None:
        super().__init__(spaces, params.network, spaces.action_count, head_init=params.head_init)

    def forward(self, input: Tensor) -> Tensor:
        return self.unsquashed(input).tanh()

    def unsquashed(self, observations: Tensor) -> Tensor:
        return super().forward(observations)

    def act(self, observations: Tensor) -> Tensor:
        return self.to_env(self(observations))
