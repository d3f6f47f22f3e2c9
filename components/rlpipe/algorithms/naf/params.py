"""NAF's settings."""

from rlpipe.algorithms.continuous.params import ContinuousParams
from rlpipe.envs.params import EnvParams, Spaces
from rlpipe.params import Json, Positive


class NAFParams(ContinuousParams):
    lr: Positive = 1e-3
    """Adam's learning rate."""

    def defaults(self, env: EnvParams, spaces: Spaces, steps: int) -> Json:
        return super().defaults(env, spaces, steps) | {"n_step": 1}
