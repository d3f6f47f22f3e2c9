"""Seeds that keep training, validation and evaluation apart."""

import hashlib
from enum import IntEnum

_BLOCK = 2**28  # ALE takes 31-bit seeds: 3 bits of purpose and 28 of index.


class Purpose(IntEnum):
    PROBE = 0
    WARMUP = 1
    TRAIN = 2
    VALIDATE = 3
    EVALUATE = 4
    LEARN = 5
    USER = 6
    RECORD = 7


def derive_seed(seed: int, purpose: Purpose, index: int = 0) -> int:
    """The `index`-th seed of a run for one purpose. Two purposes never share a seed.

    The run's seed is hashed, so that neighbouring runs do not share environments either.
    """
    start = int.from_bytes(hashlib.sha256(f"{seed}/{purpose.name}".encode()).digest()[:4], "big")
    return purpose * _BLOCK + (start + index) % _BLOCK
