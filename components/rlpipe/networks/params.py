"""Network settings."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, JsonValue

from rlpipe.envs.params import Spaces
from rlpipe.params import REFERENCE, Caseless, Json, Params, Positive, Whole

_LEAST_SIDE = {"nature": 36, "compact": 18, "light": 24}


def _known_encoder(name: str) -> str:
    if not (name in (known := (*_LEAST_SIDE, "mlp")) or re.fullmatch(REFERENCE, name)):
        raise ValueError(f"should be {', '.join(known)} or my_module:MyClass; got '{name}'")
    return name


class NetworkParams(Params):
    encoder: Annotated[str, Caseless, AfterValidator(_known_encoder)] = "mlp"
    """`nature`, `compact` or `light` conv layers, `mlp` for none, or `my_module:MyClass`. Default:
    `nature` for images of 64 pixels a side or more, `light` for Atari from 24, `compact` for other
    images from 18, else `mlp`."""
    encoder_kwargs: dict[str, JsonValue] = Field(default_factory=dict)
    """Keyword arguments for an encoder of your own."""
    hidden: Annotated[
        list[Annotated[Whole, Field(ge=1, le=16384)]], Field(min_length=1, max_length=16)
    ] = [128, 128]
    """Units of the hidden layers `fc1`, `fc2`, ... Default: [512] for `nature`, [128, 128]
    for `mlp`, else [256]."""
    norm: Annotated[Literal["none", "layer", "batch"], Caseless] = "layer"
    """`layer` normalises the hidden fully connected layers; `batch` those and the conv layers,
    which then have no biases; `none`."""
    init_gain: Positive | None = None
    """Conv and hidden layers start orthogonal with this gain, and with zero biases. Default:
    PyTorch's uniform start."""
    normalize: bool = True
    """Centre and scale observations by the warm-up's statistics. If off, pixels go to [0, 1] and
    vectors stay as they are."""

    @property
    def convolves(self) -> bool:
        return self.encoder in _LEAST_SIDE


def network_defaults(chosen: NetworkParams, spaces: Spaces, atari: bool) -> Json:
    side = min(spaces.picture[1:]) if spaces.picture else 0
    fitting = "nature" if side >= 64 else "compact" if side >= 18 else "mlp"
    if atari and _LEAST_SIDE["light"] <= side < 64:
        fitting = "light"
    encoder = chosen.chosen().get("encoder", fitting)
    hidden = {"nature": [512], "mlp": [128, 128]}.get(encoder, [256])
    return {"encoder": encoder, "hidden": hidden}


def network_misfits(network: NetworkParams, spaces: Spaces) -> list[str]:
    if network.encoder_kwargs and ":" not in network.encoder:
        return [f"network.encoder_kwargs: {network.encoder} takes none"]
    least = _LEAST_SIDE.get(network.encoder)
    if least and (not spaces.picture or min(spaces.picture[1:]) < least):
        return [
            f"network.encoder: {network.encoder} needs images of at least {least}x{least} "
            f"pixels, and the observations have shape {spaces.picture or spaces.shape}"
        ]
    return []
