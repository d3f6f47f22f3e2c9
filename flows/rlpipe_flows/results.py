"""The files of one trained and evaluated policy."""

import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from rlpipe.files import file_digest, read_json
from rlpipe.layout import BASIS_FILE, POLICY_FILES, Models
from rlpipe.params import Json

_TRAINED = ("run.json", "metrics.json", "curve.csv", "validation.csv", "progress.csv")
_EVALUATED = ("metrics.json", "episodes.csv", BASIS_FILE)


@dataclass(frozen=True)
class Result:
    trained: Path
    evaluated: Path

    @classmethod
    def of(cls, models: Models, run: str, seed: int) -> Self:
        return cls(models.outputs("train", run, seed), models.outputs("evaluate", run, seed))

    @classmethod
    def inside(cls, folder: Path) -> Self:
        return cls(folder / "train", folder / "evaluate")

    @cached_property
    def record(self) -> Json:
        return read_json(self.trained / "run.json")

    @cached_property
    def scores(self) -> Json:
        return read_json(self.evaluated / "metrics.json")

    @cached_property
    def basis(self) -> Json:
        return read_json(self.evaluated / BASIS_FILE)

    @property
    def policy(self) -> Path:
        """The one that was evaluated."""
        return self.trained / POLICY_FILES[self.scores["policy"]]

    def is_whole(self) -> bool:
        """Whether the scores are of the policy that is there now."""
        if not all(x.exists() for x in (self.evaluated / BASIS_FILE, self.trained / "run.json")):
            return False
        return self.policy.exists() and file_digest(self.policy) == self.basis["policy_sha256"]

    def copy_tables(self, folder: Path) -> Self:
        """All but the policy."""
        copy = self.inside(folder)
        for names, ours, theirs in (
            (_TRAINED, self.trained, copy.trained),
            (_EVALUATED, self.evaluated, copy.evaluated),
        ):
            for name in names:
                (theirs / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(ours / name, theirs / name)
        return copy
