"""Moving arrays to where the networks are."""

import numpy as np
import torch


def to_device(values: np.ndarray, device: torch.device) -> torch.Tensor:
    """CUDA takes its own copy at once, so nothing need wait for the GPU's earlier work."""
    return torch.from_numpy(values).to(device, non_blocking=device.type == "cuda")
