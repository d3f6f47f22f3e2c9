"""The action-value network."""

from torch import Tensor, nn

from rlpipe.algorithms.dqn.params import DQNParams
from rlpipe.envs.params import Spaces
from rlpipe.networks.network import Network


class QHead(nn.Linear):
    """One value per action, in fp32. Dueling (Wang et al. 2016) adds a last unit for the state."""

    def __init__(self, inputs: int, actions: int, dueling: bool) -> None:
        super().__init__(inputs, actions + dueling)
        self.dueling = dueling

    def forward(self, input: Tensor) -> Tensor:
        outputs = super().forward(input.float())
        if not self.dueling:
            return outputs
        advantages, value = outputs.split([self.out_features - 1, 1], dim=1)
        return advantages + (value - advantages.mean(1, keepdim=True))


class QNetwork(Network):
    def __init__(self, params: DQNParams, spaces: Spaces) -> None:
        super().__init__(spaces, params.network)
        hidden = params.network.hidden
        head = QHead(hidden[-1], spaces.action_count, params.dueling)
        self.add_module(f"fc{len(hidden) + 1}", head)

    def act(self, observations: Tensor) -> Tensor:
        return self.to_env(self(observations).argmax(1))
