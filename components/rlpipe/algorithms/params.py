"""What the pipeline needs to know of any algorithm's settings."""

from typing import Annotated, ClassVar

from pydantic import Field

from rlpipe.envs.params import EnvParams, Spaces
from rlpipe.networks.params import NetworkParams, network_defaults, network_misfits
from rlpipe.params import Caseless, Fraction, Json, Params, Positive, Real, Steps, Whole


class AgentParams(Params):
    action_kinds: ClassVar[tuple[str, ...]]

    algorithm: Annotated[str, Caseless]
    """The learning algorithm: one of ours, or `my_module:MyClass`."""
    network: NetworkParams = Field(default_factory=NetworkParams)
    """The network's shape."""
    gamma: Fraction = 0.99
    """Discount per step. Default: 0.98 for `dqn` on Atari, else 0.99."""
    clip_rewards: bool = False
    """Learn from rewards clipped to [-1, 1]. Reported returns are always raw. Default: on for
    Atari, else off."""

    def defaults(self, env: EnvParams, spaces: Spaces, steps: int) -> Json:
        """Defaults for a run of `steps` steps on a probed environment."""
        atari = bool(env.atari)
        return {"network": network_defaults(self.network, spaces, atari), "clip_rewards": atari}

    def misfits(self, env: EnvParams, spaces: Spaces) -> list[str]:
        """Why these settings cannot work on this environment, as `key: reason`."""
        return network_misfits(self.network, spaces)

    def batch_rows(self, envs: int) -> int:
        """Transitions in an update."""
        raise NotImplementedError

    def update_rate(self, envs: int) -> float:
        """Updates per step."""
        raise NotImplementedError

    def worker_processes(self) -> int:
        """Processes that train at once on shared weights; 0 trains in the stage's own."""
        return 0


class DecayParams(Params):
    """A learning rate that falls, so that the last policy is a settled one."""

    scale: Fraction = 0.1
    """The final learning rate as a share of `lr`; 1 keeps it constant."""
    start: Annotated[Whole, Field(ge=0)] = 1
    """The step at which it starts to fall. Default: half of `train.steps`."""
    end: Steps = 1
    """The step at which it reaches its final value. Default: `train.steps`."""
    power: Annotated[Real, Field(gt=0, le=100)] = 1.0
    """What is left to fall is the share of steps left to this power; 1 is a straight line."""

    def defaults(self, steps: int) -> Json:
        return {"lr_decay": {"start": max(1, steps // 2), "end": steps}} if self.scale < 1 else {}

    def misfits(self) -> list[str]:
        backwards = [f"lr_decay.start: {self.start:,} is after its end, {self.end:,}"]
        return backwards * (self.start > self.end)


class PriorityParams(Params):
    alpha: Fraction = 0.0
    """A transition is drawn in proportion to its last error to this power; 0 draws uniformly.
    Default: 0.6 for `d4pg`, 0.5 for `dqn` on Atari, else 0."""
    beta: Fraction = 0.4
    """How far importance weights undo that bias; 1 undoes it fully."""


class OffPolicyParams(AgentParams):
    """The settings that the off-policy loop reads."""

    replay_capacity: Steps = 100_000
    """Frames in the replay: one per step, and one more per episode. Default: 400,000 for Atari,
    1,000,000 for continuous actions without images, else 100,000."""
    batch_size: Annotated[Whole, Field(ge=1, le=65536)] = 128
    """Transitions per update."""
    updates_per_step: Annotated[Positive, Field(le=1000)] = 0.125
    """Updates per environment step, whatever the number of environments. Default: 1/16 for images,
    else 1/8."""
    n_step: Annotated[Whole, Field(ge=1, le=100)] = 5
    """Steps of real reward before bootstrapping."""
    life_ends: bool = False
    """Learn as if each lost life ended the game. Games still go on, and scores are whole games'.
    Default: on for Atari, else off."""
    prioritized: PriorityParams = Field(default_factory=PriorityParams)
    """Prioritised replay."""

    def defaults(self, env: EnvParams, spaces: Spaces, steps: int) -> Json:
        defaults = super().defaults(env, spaces, steps)
        if env.atari:
            defaults |= {"replay_capacity": 400_000, "life_ends": True}
        elif spaces.action_kind == "continuous" and not spaces.picture:
            defaults["replay_capacity"] = 1_000_000
        return defaults

    def misfits(self, env: EnvParams, spaces: Spaces) -> list[str]:
        problems = super().misfits(env, spaces)
        if self.life_ends and not env.atari:
            problems.append("life_ends: only Atari games have lives")
        if self.network.norm == "batch" and self.batch_size == 1:
            problems.append("batch_size: batch norm needs at least 2")
        if self.replay_capacity < (least := 2 * env.count * (spaces.stack + self.n_step + 1)):
            problems.append(
                f"replay_capacity: needs at least {least:,} for {env.count} environments"
            )
        return problems

    def batch_rows(self, envs: int) -> int:
        return self.batch_size

    def update_rate(self, envs: int) -> float:
        return self.updates_per_step


class OnPolicyParams(AgentParams):
    """The settings that the on-policy loop reads."""

    rollout_steps: Annotated[Whole, Field(ge=1, le=100_000)] = 20
    """Steps that each environment takes between rounds of learning."""

    def batch_rows(self, envs: int) -> int:
        return self.rollout_steps * envs // max(1, self.worker_processes())

    def update_rate(self, envs: int) -> float:
        return 1 / max(1, self.batch_rows(envs))


class OfflineParams(AgentParams):
    """The settings that the offline loop reads."""

    dataset: Annotated[str, Field(min_length=1)]
    """A Minari dataset: its folder, or its id in Minari's own folder. Changing it retrains."""
    batch_size: Annotated[Whole, Field(ge=2, le=65536)] = 128
    """Demonstrated steps per update. Each counts as one of `train.steps`."""
    held_out: Annotated[Real, Field(gt=0, le=0.5)] = 0.1
    """Share of the steps that is only used to measure the fit."""

    def batch_rows(self, envs: int) -> int:
        return self.batch_size

    def update_rate(self, envs: int) -> float:
        return 1 / self.batch_size
