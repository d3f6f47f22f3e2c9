"""A stochastic policy, recurrent or not, that may also estimate the state's value."""

import math

import torch
from torch import Tensor, nn

from rlpipe.algorithms.actor_critic.params import ActorCriticParams
from rlpipe.envs.params import Spaces
from rlpipe.networks.layers import LSTM
from rlpipe.networks.network import Network
from rlpipe.networks.tower import Head


class Categorical(Head):
    """Its first `size` outputs are logits."""

    def __init__(self, inputs: int, size: int, with_value: bool) -> None:
        super().__init__(inputs, size + with_value)
        self.size = size

    def choose(self, outputs: Tensor, sample: bool) -> Tensor:
        logits = outputs[..., : self.size]
        if sample:  # The Gumbel-max trick.
            logits = logits - (-torch.rand_like(logits).log()).log()
        return logits.argmax(-1)

    def assess(self, outputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """The log-probability of each action, and the mean entropy."""
        logs = outputs[..., : self.size].log_softmax(-1)
        return logs.gather(-1, actions[..., None])[..., 0], -(logs.exp() * logs).sum(-1).mean()


class Gaussian(Head):
    """Its first `size` outputs are means. The spread does not depend on the state."""

    def __init__(self, inputs: int, size: int, with_value: bool) -> None:
        super().__init__(inputs, size + with_value)
        self.size = size
        self.log_std = nn.Parameter(torch.full((size,), -0.5))

    def choose(self, outputs: Tensor, sample: bool) -> Tensor:
        means = outputs[..., : self.size]
        return means.addcmul(torch.randn_like(means), self.log_std.exp()) if sample else means

    def assess(self, outputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        scores = (actions - outputs[..., : self.size]) / self.log_std.exp()
        spread = self.log_std.sum() + self.size * math.log(2 * math.pi) / 2
        return -scores.square().sum(-1) / 2 - spread, spread + self.size / 2


class ActorCritic(Network):
    """With `shared_value`, the head's last output is the state's value."""

    def __init__(self, params: ActorCriticParams, spaces: Spaces) -> None:
        super().__init__(spaces, params.network)
        self._depth, hidden = len(self), params.network.hidden
        if params.lstm:
            self.lstm = LSTM(hidden[-1], params.lstm)
        self.memory_size = 2 * params.lstm
        kind = Categorical if spaces.action_kind == "discrete" else Gaussian
        head = kind(params.lstm or hidden[-1], spaces.action_count, params.shared_value)
        self._head = f"fc{len(hidden) + 1}"
        self.add_module(self._head, head)

    @property
    def head(self) -> Categorical | Gaussian:
        return self._modules[self._head]  # type: ignore[return-value]

    def unroll(
        self, observations: Tensor, memory: Tensor, ended: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The head's outputs and the last memory, for steps flattened from [time, environment].

        `ended` [time, environment] wipes the memory after a step; one step needs none.
        """
        x = observations
        for _, layer in zip(range(self._depth), self, strict=False):
            x = layer(x)
        if self.memory_size:
            x, memory = self.lstm(x, memory, ended)
        return self.head(x), memory

    def step(self, observations: Tensor, memory: Tensor, sample: bool) -> tuple[Tensor, Tensor]:
        outputs, memory = self.unroll(observations, memory)
        return self.to_env(self.head.choose(outputs, sample)), memory
