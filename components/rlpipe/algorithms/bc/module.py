"""Behaviour cloning, as pre-training (de la Cruz et al. 2017) or for its own policy."""

from collections.abc import Mapping

from torch.nn import functional as F

from rlpipe.algorithms.base import Lesson, Metrics, OfflineAlgorithm
from rlpipe.algorithms.bc.network import Imitator
from rlpipe.algorithms.bc.params import BCParams
from rlpipe.compiler import compilable
from rlpipe.envs.params import Spaces
from rlpipe.training.optimizers import Adam, descend
from rlpipe.training.schedules import lr_factor
from rlpipe.transfer.layers import parameter_groups


class BC(OfflineAlgorithm):
    def __init__(
        self, params: BCParams, spaces: Spaces, network: Imitator, lr_scales: Mapping[str, float]
    ) -> None:
        super().__init__(params, spaces, network, lr_scales)
        self.params = params
        self.own_optimizers = [Adam(parameter_groups(network, params.lr, lr_scales))]

    def schedules(self, env_steps: int) -> dict[str, float]:
        return {"lr": self.params.lr * lr_factor(self.params.lr_decay, env_steps)}

    def grade(self, lesson: Lesson) -> Metrics:
        outputs = self.network(lesson.observation)
        guesses = outputs[:, : self.spaces.action_count]
        if self.spaces.action_kind == "discrete":
            fit = {"accuracy": (guesses.argmax(1) == lesson.action).float().mean()}
            loss = F.cross_entropy(guesses, lesson.action)
        else:
            loss = F.mse_loss(guesses.tanh(), self.network.from_env(lesson.action))
            fit = {"squared_error": loss.detach()}
        if self.params.value_weight:
            loss = loss + self.params.value_weight * F.huber_loss(outputs[:, -1], lesson.value)
        return {"loss": loss} | fit

    def update(self, batch: Lesson, env_steps: int) -> Metrics:
        return self._learn(batch, lr_factor(self.params.lr_decay, env_steps))

    @compilable
    def _learn(self, lesson: Lesson, factor: float) -> Metrics:
        fit = self.grade(lesson)
        return fit | {"loss": descend(self.own_optimizers[0], fit["loss"], factor)}
