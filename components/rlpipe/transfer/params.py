"""Ways to transfer."""

from typing import Annotated

from pydantic import Field, JsonValue, field_validator

from rlpipe.params import Caseless, Json, Params, Real

# These decide what a run reads and what it needs of a machine, which it shares with its target.
_TARGETS_OWN = {
    "algorithm",
    "network",
    "dataset",
    "replay_capacity",
    "rollout_steps",
    "workers",
    "synchronous",
}


class ArmParams(Params):
    copy_through: Annotated[
        str, Field(pattern=r"^(conv[1-3]|encoder|fc[1-9]\d?|lstm|all)$"), Caseless
    ]
    """The last layer copied from the source: `conv1`, `conv2`, `conv3`, `encoder` (your own),
    `fc1`, ..., `lstm` or `all`."""
    lr_scale: Annotated[Real, Field(ge=0)] = 1.0
    """Multiplies the learning rate of the copied conv layers; 0 freezes them. In a network
    without conv layers it applies to the copied hidden layers."""
    head_scale: Annotated[Real, Field(ge=0)] = 1.0
    """Multiplies a copied output layer, so that a classifier's logits do not pose as values."""
    agent: dict[str, JsonValue] = Field(default_factory=dict)
    """Settings merged over the target's `agent`, such as less exploration."""

    @field_validator("agent")
    @classmethod
    def _same_learner(cls, agent: Json) -> Json:
        if fixed := sorted(agent.keys() & _TARGETS_OWN):
            raise ValueError(f"cannot change {', '.join(fixed)}; make another target for that")
        return agent
