"""Ways to transfer."""

from typing import Annotated

from pydantic import Field

from rlpipe.params import Caseless, Params, Real


class ArmParams(Params):
    copy_through: Annotated[
        str, Field(pattern=r"^(conv[1-3]|encoder|fc[1-9]\d?|lstm|all)$"), Caseless
    ]
    """The last layer copied from the source: `conv1`, `conv2`, `conv3`, `encoder` (your own),
    `fc1`, ..., `lstm` or `all`."""
    lr_scale: Annotated[Real, Field(ge=0)] = 1.0
    """Multiplies the learning rate of the copied conv layers; 0 freezes them. In a network
    without conv layers it applies to the copied hidden layers."""
