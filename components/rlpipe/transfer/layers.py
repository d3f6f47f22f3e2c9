"""Copying layers between networks, and training them at their own rate."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from torch import Tensor, nn

from rlpipe.envs.params import EnvParams
from rlpipe.errors import RlpipeError
from rlpipe.networks.network import Network
from rlpipe.transfer.params import ArmParams

if TYPE_CHECKING:
    from rlpipe.policy import Policy


def _shapes(layer: nn.Module) -> dict[str, tuple[int, ...]]:
    return {key: tuple(x.shape) for key, x in layer.state_dict().items()}


def layers_to_copy(source: Network, target: Network, arm: ArmParams) -> list[str]:
    """The names that `arm` copies. Refuses layers that do not fit."""
    theirs, ours = source.layers(), target.layers()
    names, passed = list(ours), list(theirs)
    head = names[-1]
    if arm.copy_through != "all":
        for side, layers in (("target", names), ("source", passed)):
            if arm.copy_through not in layers:
                raise RlpipeError(f"the {side} has no {arm.copy_through}, only {', '.join(layers)}")
            del layers[layers.index(arm.copy_through) + 1 :]
    for name in dict.fromkeys([*names, *passed]):
        given = _shapes(theirs[name]) if name in passed else "missing"
        wanted = _shapes(ours[name]) if name in names else "missing"
        if given != wanted:
            raise RlpipeError(f"{name} does not fit: {given} in the source, {wanted} in the target")
        # Equal weights would still meet other pixels or features.
        if not name.startswith("conv") and source.spaces.shape != target.spaces.shape:
            raise RlpipeError(
                f"{name} does not fit: it reads observations of shape {source.spaces.shape} in "
                f"the source and {target.spaces.shape} in the target"
            )
        if (name == head) != (name == list(theirs)[-1]):
            raise RlpipeError(f"{name} is the output layer of one network and hidden in the other")
    if arm.head_scale != 1 and head not in names:
        raise RlpipeError(f"head_scale needs the output layer, {head}, to be copied")
    return names


def transfer_layers(source: Network, target: Network, arm: ArmParams) -> dict[str, float]:
    """Copy the arm's layers into `target` and freeze any that it freezes.

    Returns the learning-rate multiple of each layer that has one.
    """
    names, layers = layers_to_copy(source, target, arm), target.layers()
    for name in names:
        layers[name].load_state_dict(source.layers()[name].state_dict())
    *hidden, head = layers
    if head in names:
        for key in ("weight", "bias"):
            layers[head].get_parameter(key).detach().mul_(arm.head_scale)
    scaled = [name for name in names if name.startswith(("conv", "encoder"))]
    scaled = scaled or [name for name in names if name in hidden]
    for name in scaled:
        layers[name].requires_grad_(arm.lr_scale > 0)
    return dict.fromkeys(scaled, arm.lr_scale)


def transfer_input(
    source: "Policy", target: Network, env: EnvParams, statistics: tuple[Tensor, Tensor]
) -> None:
    """Have copied layers see what they were trained on, whatever the target's `normalize` says.

    That is the source's own transform, unless the pictures differ. Then the target's mean frame
    removes its background, as the source's removed its own.
    """
    looks = [(x.id, x.variant, x.unity and x.unity.build) for x in (source.env, env)]
    if not target.spaces.picture or (looks[0] == looks[1] and source.spaces == target.spaces):
        target.input.load_state_dict(source.network.input.state_dict())
    elif source.agent.network.normalize:
        target.input.fit(*statistics)


def parameter_groups(
    network: Network, lr: float, lr_scales: Mapping[str, float]
) -> list[dict[str, Any]]:
    """Optimiser groups, one per learning rate. Frozen layers are in none."""
    by_scale: dict[float, list[nn.Parameter]] = {}
    for name, layer in network.layers().items():
        by_scale.setdefault(lr_scales.get(name, 1.0), []).extend(layer.parameters())
    return [
        {"params": group, "lr": lr * scale, "initial_lr": lr * scale, "lr_scale": scale}
        for scale, group in by_scale.items()
        if scale
    ]
