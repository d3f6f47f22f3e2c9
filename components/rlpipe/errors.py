"""Failures whose message is all that a user needs."""

import difflib
from collections.abc import Iterable


class RlpipeError(Exception):
    """Shown without a traceback."""


class ParamsError(RlpipeError):
    """Every mistake found in the parameters, each as `key.path: what is wrong`."""

    def __init__(self, problems: Iterable[str]) -> None:
        self.problems = list(dict.fromkeys(problems))
        count = f"{len(self.problems)} mistake{'s' * (len(self.problems) > 1)}"
        super().__init__("\n  ".join([f"params.yaml has {count}:", *self.problems]))


class Interrupted(RlpipeError):
    """A stage was asked to stop before its work was done."""


def suggestion(word: object, choices: Iterable[str]) -> str:
    """A `Did you mean` sentence with a leading space, or nothing if no choice is close."""
    by_case = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(str(word).lower(), by_case, n=1)
    return f" Did you mean '{by_case[close[0]]}'?" if close else ""
