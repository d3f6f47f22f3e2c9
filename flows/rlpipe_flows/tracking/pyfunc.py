"""What `mlflow.pyfunc.load_model` imports for a registered policy. Stored models name it."""

from typing import Any

import numpy as np

from rlpipe.policy import load_policy


class _Model:
    def __init__(self, path: str) -> None:
        self.policy = load_policy(path)

    def predict(self, observations: np.ndarray, params: dict[str, Any] | None = None) -> np.ndarray:
        if params and params["reset"]:
            self.policy.reset()
        return self.policy.act(observations)


def _load_pyfunc(path: str) -> _Model:
    return _Model(path)
