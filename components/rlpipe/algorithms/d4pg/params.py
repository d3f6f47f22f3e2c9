"""D4PG's settings."""

from rlpipe.algorithms.continuous.params import ContinuousParams
from rlpipe.envs.params import EnvParams, Spaces
from rlpipe.losses.params import AtomParams
from rlpipe.params import Json, Positive


class D4PGParams(AtomParams, ContinuousParams):
    actor_lr: Positive = 5e-4
    """Adam's learning rate for the actor."""
    critic_lr: Positive = 1e-3
    """Adam's learning rate for the critic."""

    def defaults(self, env: EnvParams, spaces: Spaces, steps: int) -> Json:
        own = {"prioritized": {"alpha": 0.6}, "n_step": 5}
        return super().defaults(env, spaces, steps) | self.atom_defaults() | own

    def misfits(self, env: EnvParams, spaces: Spaces) -> list[str]:
        return super().misfits(env, spaces) + self.atom_misfits()
