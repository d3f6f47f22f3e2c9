"""Network settings."""

from typing import Annotated, Literal

from pydantic import Field

from rlpipe.envs.params import Spaces
from rlpipe.params import Caseless, Json, Params, Whole


class NetworkParams(Params):
    encoder: Annotated[Literal["nature", "compact", "mlp"], Caseless] = "mlp"
    """`nature` or `compact` conv layers, or `mlp` for none. Default: `nature` for images of 64
    pixels a side or more, `compact` from 18, else `mlp`."""
    hidden: Annotated[
        list[Annotated[Whole, Field(ge=1, le=16384)]], Field(min_length=1, max_length=16)
    ] = [128, 128]
    """Units of the hidden layers `fc1`, `fc2`, ... Default: [512] for `nature`, [256] for
    `compact`, [128, 128] for `mlp`."""
    norm: Annotated[Literal["none", "layer", "batch"], Caseless] = "layer"
    """Normalisation inside the hidden fully connected layers: `layer`, `batch` or `none`."""
    normalize: bool = True
    """Centre and scale observations by the warm-up's statistics. If off, pixels go to [0, 1] and
    vectors stay as they are."""


def network_defaults(chosen: NetworkParams, spaces: Spaces) -> Json:
    side = min(spaces.shape[1:]) if spaces.image else 0
    fitting = "nature" if side >= 64 else "compact" if side >= 18 else "mlp"
    encoder = chosen.chosen().get("encoder", fitting)
    hidden = {"nature": [512], "compact": [256], "mlp": [128, 128]}[encoder]
    return {"encoder": encoder, "hidden": hidden}


def network_misfits(network: NetworkParams, spaces: Spaces) -> list[str]:
    if network.encoder == "mlp":
        return []
    least = {"nature": 36, "compact": 18}[network.encoder]
    if not spaces.image or min(spaces.shape[1:]) < least:
        return [
            f"network.encoder: {network.encoder} needs uint8 images of at least {least}x{least} "
            f"pixels, and the observations have shape {spaces.shape}"
        ]
    return []
