"""Deep Q-learning (Mnih et al. 2015)."""

from collections.abc import Callable, Mapping

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from rlpipe.algorithms.base import Metrics, OffPolicyAlgorithm
from rlpipe.algorithms.dqn.params import DQNParams
from rlpipe.compiler import compilable
from rlpipe.envs.params import Spaces
from rlpipe.losses.td import bootstrap, greedy_value
from rlpipe.networks.network import Network
from rlpipe.networks.targets import target_of
from rlpipe.replay.buffer import Batch
from rlpipe.training.optimizers import adam, descend
from rlpipe.training.schedules import linear, lr_factor
from rlpipe.transfer.layers import parameter_groups


class DQN(OffPolicyAlgorithm):
    def __init__(
        self, params: DQNParams, spaces: Spaces, network: Network, lr_scales: Mapping[str, float]
    ) -> None:
        super().__init__(params, spaces, network, lr_scales)
        self.params = params
        self.target = target_of(network)
        self.target_period = 0  # Which multiple of `target_every` the target network dates from.
        groups = parameter_groups(network, params.lr, lr_scales)
        self.optimizer = adam(groups, epsilon=params.adam_epsilon)
        self.own_optimizers = [self.optimizer]

    def epsilon(self, env_steps: int) -> float:
        params = self.params
        return linear(
            env_steps, (0, params.epsilon_start), (params.epsilon_steps, params.epsilon_end)
        )

    def schedules(self, env_steps: int) -> dict[str, float]:
        return {
            "epsilon": self.epsilon(env_steps),
            "lr": self.params.lr * lr_factor(self.params.lr_decay, env_steps),
        }

    def explore(
        self, observations: Tensor, starts: np.ndarray, env_steps: int, rng: np.random.Generator
    ) -> np.ndarray:
        greedy = self.network.act(observations).cpu().numpy()
        random = rng.integers(self.spaces.action_count, size=len(greedy)) + self.spaces.action_start
        return np.where(rng.random(len(greedy)) < self.epsilon(env_steps), random, greedy)

    def prepare(self, batch: Batch, env_steps: int) -> Tensor:
        if (period := env_steps // self.params.target_every) > self.target_period:
            self.target.load_state_dict(self.network.state_dict())
            self.target_period = period
        return self._targets(batch)

    @compilable
    def _targets(self, batch: Batch) -> Tensor:
        next_q = self.target(batch.next_observation)
        selector = self.network(batch.next_observation) if self.params.double else next_q
        return bootstrap(batch.reward, batch.discount, greedy_value(next_q, selector))

    def update(self, batch: Batch, env_steps: int) -> Metrics:
        return self._learn(batch, self.prepared, lr_factor(self.params.lr_decay, env_steps))

    @compilable
    def _learn(self, batch: Batch, targets: Callable[[], Tensor], factor: float) -> Metrics:
        q = self.network(batch.observation).gather(1, batch.action[:, None]).squeeze(1)
        target = targets()
        losses = F.huber_loss(q, target, reduction="none", delta=self.params.huber_threshold)
        loss = descend(self.optimizer, batch.mean(losses), factor)
        return {"loss": loss, "q": q.detach().mean(), "errors": q.detach() - target}

    def get_extra_state(self) -> int:
        return self.target_period

    def set_extra_state(self, state: int) -> None:
        self.target_period = state
