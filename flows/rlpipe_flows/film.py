"""Pictures into a video file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from rlpipe.errors import RlpipeError
from rlpipe.files import atomically

# The codec, pixel format and options for each suffix.
_FORMATS: dict[str, tuple[Any, str, dict[str, str]]] = {
    ".mp4": ("libx264", "yuv420p", {"preset": "veryfast", "crf": "26"}),
    ".webm": ("libvpx-vp9", "yuv420p", {"deadline": "realtime", "cpu-used": "8", "crf": "36"}),
    ".gif": ("gif", "rgb8", {}),
}


def enlarged(picture: np.ndarray, side: int = 320) -> np.ndarray:
    """Each pixel as a block, so that the longer side has at least `side`."""
    factor = -(-side // max(picture.shape[:2]))
    return picture.repeat(factor, 0).repeat(factor, 1)


def require_film_name(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise RlpipeError(f"{path.name}: a film's name should end in {', '.join(_FORMATS)}")


@contextmanager
def filming(path: Path) -> Iterator[Callable[[np.ndarray, float], None]]:
    """A function to give each picture to, with the pictures per second."""
    codec, pixels, options = _FORMATS[suffix := path.suffix.lower()]
    with atomically(path) as partial, av.open(str(partial), "w", suffix[1:]) as file:

        def add(picture: np.ndarray, rate: float) -> None:
            picture = enlarged(picture)
            if not file.streams:
                stream = file.add_stream(codec, Fraction(rate).limit_denominator(100), options)
                stream.pix_fmt = pixels
                stream.height, stream.width = (side + side % 2 for side in picture.shape[:2])
            file.mux(file.streams.video[0].encode(av.VideoFrame.from_ndarray(picture, "rgb24")))

        yield add
        file.mux(file.streams.video[0].encode())
