"""Temporal-difference targets."""

from torch import Tensor

_SLOPE = 0.01  # Keeps `unsquash` Lipschitz.


def bootstrap(reward: Tensor, discount: Tensor, next_value: Tensor) -> Tensor:
    """The learning target of a transition whose `discount` already accounts for its ending."""
    return reward.addcmul(discount, next_value)


def squash(returns: Tensor) -> Tensor:
    """`h` of the transformed Bellman operator (Pohlen et al. 2018)."""
    # sign(z) (sqrt(|z| + 1) - 1), without the subtraction that would lose a small z.
    return returns * (1 / ((returns.abs() + 1).sqrt() + 1) + _SLOPE)


def unsquash(values: Tensor) -> Tensor:
    """The inverse of `squash`."""
    # With u = sqrt(|z| + 1) - 1, |h| = slope u^2 + (1 + 2 slope) u, and |z| = u (u + 2).
    linear = 1 + 2 * _SLOPE
    root = 2 * values / (linear + (linear**2 + 4 * _SLOPE * values.abs()).sqrt())
    return root * (root.abs() + 2)
