"""A replay on disk: a folder of immutable segments, so that saving writes only what is new."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from rlpipe.replay.buffer import Replay
from rlpipe.tensorfile import read_state, write_state

_FORMAT, _VERSION = "replay", 1
_SEGMENT_BYTES = 32 << 20  # Bounds the extra memory that saving and loading take.


class Segment(NamedTuple):
    """Rows `start` to `end` of one ring."""

    ring: str
    start: int
    end: int

    @property
    def name(self) -> str:
        return f"{self.ring}-{self.start:010d}-{self.end:010d}.safetensors"


def save_replay(replay: Replay, folder: Path, saved: Iterable[Segment] = ()) -> list[Segment]:
    """Write the rows that `saved` lacks. Returns the segments that hold today's replay."""
    folder.mkdir(parents=True, exist_ok=True)
    segments = [segment for segment in saved if segment.end > replay.rings[segment.ring].start]
    for name, ring in replay.rings.items():
        known = max((segment.end for segment in segments if segment.ring == name), default=0)
        for start, rows in ring.pieces(known, _SEGMENT_BYTES):
            segments.append(Segment(name, start, start + len(rows)))
            write_state(folder / segments[-1].name, _FORMAT, _VERSION, {"rows": rows})
    return segments


def load_replay(replay: Replay, folder: Path, segments: Iterable[Segment]) -> None:
    for segment in sorted(segments):
        ring = replay.rings[segment.ring]
        ring.end = segment.start
        ring.append(read_state(folder / segment.name, _FORMAT, _VERSION, mapped=True)["rows"])
