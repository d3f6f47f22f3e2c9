"""The action-value network."""

from torch import Tensor, nn

from rlpipe.algorithms.dqn.params import DQNParams
from rlpipe.envs.params import Spaces
from rlpipe.losses.categorical import make_atoms
from rlpipe.networks.network import Network


class QHead(nn.Linear):
    """Values [batch, actions], or logits [batch, actions, atoms], in fp32.

    Dueling (Wang et al. 2016) adds a last row for the state.
    """

    def __init__(self, inputs: int, actions: int, dueling: bool, atoms: int = 0) -> None:
        super().__init__(inputs, (actions + dueling) * (atoms or 1))
        self.actions, self.dueling, self.atoms = actions, dueling, atoms

    def forward(self, input: Tensor) -> Tensor:
        outputs = super().forward(input.float())
        if self.atoms:
            outputs = outputs.unflatten(1, (-1, self.atoms))
        if not self.dueling:
            return outputs
        advantages, value = outputs.split([self.actions, 1], dim=1)
        return advantages + (value - advantages.mean(1, keepdim=True))


class QNetwork(Network):
    atoms: Tensor | None

    def __init__(self, params: DQNParams, spaces: Spaces) -> None:
        super().__init__(spaces, params.network)
        hidden = params.network.hidden
        atoms = make_atoms(params)[0] if params.distributional else None
        self.register_buffer("atoms", atoms, persistent=False)
        count = params.atoms * params.distributional
        head = QHead(hidden[-1], spaces.action_count, params.dueling, count)
        self.add_module(f"fc{len(hidden) + 1}", head)

    def values(self, outputs: Tensor) -> Tensor:
        """The action values that the head's outputs stand for."""
        return outputs if self.atoms is None else outputs.softmax(-1) @ self.atoms

    def act(self, observations: Tensor) -> Tensor:
        return self.to_env(self.values(self(observations)).argmax(1))
