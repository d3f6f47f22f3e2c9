"""DQN's settings."""

from itertools import pairwise
from typing import Annotated, Literal

from pydantic import Field, field_validator

from rlpipe.algorithms.params import DecayParams, OffPolicyParams
from rlpipe.envs.params import EnvParams, Spaces
from rlpipe.losses.params import AtomParams
from rlpipe.params import Caseless, Fraction, Json, Positive, Real, Steps, Whole

_DECAYING = ("adamw", "rmspropw")
_MOST_DECAY = 1e-3
_FOR_ATARI = {
    "gamma": 0.98,
    "huber_threshold": 1,
    "double": False,
    "target_every": 500,
    "epsilon_hold": 100,
    "prioritized": {"alpha": 0.5},
}


class DQNParams(AtomParams, OffPolicyParams):
    action_kinds = ("discrete",)

    optimizer: Annotated[Literal["adam", "adamw", "rmsprop", "rmspropw", "graves"], Caseless] = (
        "adam"
    )
    """`adam`, `rmsprop`, either with decoupled weight decay (`adamw`, `rmspropw`), or `graves`, the
    centred RMSProp of the Nature paper."""
    lr: Positive = 1e-3
    """The learning rate. Default: 5e-4 for images, except with the `light` encoder; else 1e-3."""
    lr_schedule: list[tuple[Steps, Positive]] = Field(default_factory=list)
    """Pairs `[step, rate]`: from that step on, that rate takes the place of `lr`."""
    lr_decay: DecayParams = Field(default_factory=DecayParams)
    """How the learning rate falls. With `lr_schedule` it is constant unless this is given."""
    optimizer_epsilon: Positive = 1e-8
    """Keeps the step's denominator above 0."""
    rmsprop_decay: Fraction = 0.95
    """Share of RMSProp's averages that each update keeps."""
    momentum: Annotated[Real, Field(ge=0, lt=1)] = 0.0
    """RMSProp's momentum."""
    weight_decay: Annotated[Real, Field(ge=0)] = 0.0
    """Share of each weight that an update removes: PyTorch's `weight_decay` times the learning
    rate. Default: 1e-5 for `adamw` and `rmspropw`, a tenth of `lr` on Atari unless `optimizer` is
    given, else 0."""
    max_grad_norm: Positive | None = None
    """Gradients are scaled down to this global norm."""
    head_only_steps: Annotated[Whole, Field(ge=0)] = 0
    """Until this step only the last layer learns, so that its first errors spare copied layers."""
    double: bool = True
    """Double Q-learning: the online network chooses the next action. Costs a third pass.
    Default: off for Atari, else on."""
    dueling: bool = True
    """Split the head into a state value and advantages."""
    distributional: bool = False
    """Learn the distribution of each action's return on `atoms` values (C51)."""
    huber_threshold: Positive = 100.0
    """TD error beyond which the loss grows linearly. A threshold far below the returns hides rare
    endings. Default: 1 for Atari, else 100."""
    transformed_bellman: bool = False
    """Learn roughly the square root of the values, which suits unclipped rewards. `clip_rewards`
    is then off unless it is given."""
    consistency_weight: Annotated[Real, Field(ge=0)] = 0.0
    """Weight of the temporal-consistency loss, which holds the next state's value near the target
    network's."""
    action_gap: Annotated[Real, Field(ge=0, lt=1)] = 0.0
    """Advantage learning: lowers an action's target by this share of its lag behind the best one,
    counting at most 1. Small differences then stand out from the noise. Default: 0.8 for Atari
    without `distributional`, else 0."""
    tau: Annotated[Fraction, Field(gt=0)] = 1.0
    """How far the target network moves towards the online one each time; 1 copies it."""
    target_every: Steps = 250
    """Environment steps between moves of the target network, which are at most one per update.
    Default: 1 if `tau` is below 1, 500 for Atari, 2,000 for other images, else 250."""
    epsilon_start: Fraction = 1.0
    """Share of random actions at step 0."""
    epsilon_end: Fraction = 0.01
    """Share of random actions from `epsilon_steps` on."""
    epsilon_steps: Steps = 40_000
    """Environment steps over which epsilon falls linearly. Default: 40,000 for Atari, else a
    fifth of `train.steps`."""
    epsilon_hold: Annotated[Whole, Field(ge=1, le=100_000)] = 1
    """The most steps for which a random action is held. Long holds are rare, and reach rewards that
    dithering never does. Default: 100 for Atari, else 1."""

    @field_validator("lr_schedule")
    @classmethod
    def _ascending(cls, changes: list[tuple[int, float]]) -> list[tuple[int, float]]:
        if any(first[0] >= second[0] for first, second in pairwise(changes)):
            raise ValueError("its steps should ascend")
        return changes

    @field_validator("weight_decay")
    @classmethod
    def _a_share(cls, decay: float) -> float:
        if decay > _MOST_DECAY:
            raise ValueError(
                f"removing {decay:g} of each weight per update would erase the network, and the "
                "limit is 0.001. Multiply a value from PyTorch by the learning rate."
            )
        return decay

    def defaults(self, env: EnvParams, spaces: Spaces, steps: int) -> Json:
        defaults = super().defaults(env, spaces, steps) | self.atom_defaults()
        if self.lr_schedule and "lr_decay" not in self.model_fields_set:
            defaults["lr_decay"] = {"scale": 1}
        else:
            defaults |= self.lr_decay.defaults(steps)
        if spaces.picture:
            lr = 1e-3 if defaults["network"]["encoder"] == "light" else 5e-4
            defaults |= {"lr": lr, "updates_per_step": 1 / 16, "target_every": 2000}
        if env.atari:
            defaults |= _FOR_ATARI | {"action_gap": 0 if self.distributional else 0.8}
            if "optimizer" not in self.model_fields_set:
                rate = (defaults | self.chosen())["lr"]
                defaults["weight_decay"] = min(rate / 10, _MOST_DECAY)
        else:
            defaults["epsilon_steps"] = max(1, steps // 5)
        if self.tau < 1:
            defaults["target_every"] = 1
        if self.transformed_bellman:
            defaults["clip_rewards"] = False
        if self.optimizer in _DECAYING:
            defaults["weight_decay"] = 1e-5
        return defaults

    def misfits(self, env: EnvParams, spaces: Spaces) -> list[str]:
        problems = super().misfits(env, spaces) + self.lr_decay.misfits() + self.atom_misfits()
        if self.weight_decay and self.optimizer not in ("adam", *_DECAYING):
            problems.append(f"weight_decay: needs the optimizer adam, {' or '.join(_DECAYING)}")
        if self.momentum and self.optimizer.startswith("adam"):
            problems.append(f"momentum: is for RMSProp, and the optimizer is {self.optimizer}")
        if self.distributional and self.transformed_bellman:
            problems.append("transformed_bellman: with a distribution, `spacing: log` does its job")
        if self.distributional and self.action_gap:
            problems.append("action_gap: is for values, and not for a distribution")
        if not self.distributional:
            usual = AtomParams().model_dump(exclude={"spacing"})
            unused = (key for key, value in usual.items() if getattr(self, key) != value)
            problems += [f"{key}: needs `distributional: true`" for key in unused]
        return problems
