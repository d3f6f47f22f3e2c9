"""A declarative deep reinforcement-learning pipeline."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rlpipe.policy import Policy, load_policy

__version__ = "0.1.0"
__all__ = ["Policy", "load_policy"]


def __getattr__(name: str) -> Any:
    # Deferred, so that commands that need no torch start at once.
    if name in __all__:
        from rlpipe import policy

        return getattr(policy, name)
    raise AttributeError(f"module 'rlpipe' has no attribute {name!r}")
