"""Copying layers between networks, and training them at their own rate."""

from collections.abc import Mapping
from typing import Any

from torch import nn

from rlpipe.errors import RlpipeError
from rlpipe.networks.network import Network
from rlpipe.transfer.params import ArmParams


def _shapes(layer: nn.Module | None) -> dict[str, tuple[int, ...]] | None:
    return None if layer is None else {key: tuple(x.shape) for key, x in layer.state_dict().items()}


def layers_to_copy(source: Network, target: Network, arm: ArmParams) -> list[str]:
    """The names that `arm` copies. Refuses layers that do not fit."""
    names = list(target.layers())
    if arm.copy_through != "all":
        if arm.copy_through not in names:
            raise RlpipeError(f"the target has no {arm.copy_through}, only {', '.join(names)}")
        names = names[: names.index(arm.copy_through) + 1]
    if source.input.spaces.shape != target.input.spaces.shape and (
        "fc1" in names or not target.spaces.image
    ):
        raise RlpipeError(
            f"{'fc1' if 'fc1' in names else names[0]} does not fit: it reads observations of shape "
            f"{source.spaces.shape} in the source and {target.spaces.shape} in the target"
        )
    for name in names:
        theirs, ours = _shapes(source.layers().get(name)), _shapes(target.layers()[name])
        if theirs != ours:
            raise RlpipeError(
                f"{name} does not fit: {theirs or 'missing'} in the source, {ours} in the target"
            )
    return names


def transfer_layers(source: Network, target: Network, arm: ArmParams) -> dict[str, float]:
    """Copy the arm's layers into `target` and freeze any that it freezes.

    Returns the learning-rate multiple of each layer that has one.
    """
    names = layers_to_copy(source, target, arm)
    for name in names:
        target.layers()[name].load_state_dict(source.layers()[name].state_dict())
    scaled = [name for name in names if name.startswith(("conv", "encoder"))]
    # Copied convolutions keep the target's mean frame, which removes its own background as the
    # source's did. Copied dense layers expect each feature in the source's units.
    if not (scaled and target.spaces.image):
        target.input.load_state_dict(source.input.state_dict())
    if not scaled:
        scaled = [name for name in names if name != list(target.layers())[-1]]
    for name in scaled:
        target.layers()[name].requires_grad_(arm.lr_scale > 0)
    return dict.fromkeys(scaled, arm.lr_scale)


def parameter_groups(
    network: Network, lr: float, lr_scales: Mapping[str, float]
) -> list[dict[str, Any]]:
    """Optimiser groups, one per learning rate. Frozen layers are in none."""
    by_scale: dict[float, list[nn.Parameter]] = {}
    for name, layer in network.layers().items():
        by_scale.setdefault(lr_scales.get(name, 1.0), []).extend(layer.parameters())
    return [
        {"params": group, "lr": lr * scale, "initial_lr": lr * scale}
        for scale, group in by_scale.items()
        if scale
    ]
