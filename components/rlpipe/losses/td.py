"""Temporal-difference targets."""

from torch import Tensor


def greedy_value(values: Tensor, selector: Tensor) -> Tensor:
    """`values` at the actions that `selector` ranks first; [batch, actions] to [batch].

    With the online network as `selector` this is double Q-learning (van Hasselt et al. 2016).
    """
    return values.gather(1, selector.argmax(1, keepdim=True)).squeeze(1)


def bootstrap(reward: Tensor, discount: Tensor, next_value: Tensor) -> Tensor:
    """The learning target of a transition whose `discount` already accounts for its ending."""
    return reward.addcmul(discount, next_value)
