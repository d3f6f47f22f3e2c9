"""What a replay costs."""

import math

from rlpipe.envs.params import Spaces


def replay_bytes(spaces: Spaces, frames: int) -> int:
    """Memory for a replay of `frames` frames, and the same again on disk once it is saved."""
    frame = math.prod(spaces.shape) // spaces.stack * (1 if spaces.image else 4)
    return frames * (frame + 4 * (spaces.stack + 1 + math.prod(spaces.action_shape)) + 5)


def most_frames(steps: int, envs: int) -> int:
    """The frames that `steps` steps can add: an episode may last a single step."""
    return 2 * (steps + 2 * envs)
