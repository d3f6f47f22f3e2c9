"""A network that predicts a demonstrator's actions."""

from torch import Tensor

from rlpipe.algorithms.bc.params import BCParams
from rlpipe.envs.params import Spaces
from rlpipe.networks.tower import Tower


class Imitator(Tower):
    """Its outputs are logits, or actions before their tanh; then the state's value, if learnt."""

    def __init__(self, params: BCParams, spaces: Spaces) -> None:
        super().__init__(spaces, params.network, spaces.action_count + (params.value_weight > 0))

    def act(self, observations: Tensor) -> Tensor:
        outputs = self(observations)[:, : self.spaces.action_count]
        discrete = self.spaces.action_kind == "discrete"
        return self.to_env(outputs.argmax(1) if discrete else outputs.tanh())
