"""Value distributions on a fixed set of atoms (Bellemare et al. 2017)."""

import math

import torch
from torch import Tensor

from rlpipe.losses.params import AtomParams


def make_atoms(params: AtomParams) -> tuple[Tensor, Tensor]:
    """The atoms, and the evenly spaced numbers that they come from."""
    low, high = params.value_min, params.value_max
    if params.spacing == "linear":
        return (torch.linspace(low, high, params.atoms),) * 2
    low, high = (math.copysign(math.log1p(abs(end)), end) for end in (low, high))
    ranks = torch.linspace(low, high, params.atoms)
    return ranks.sign() * ranks.abs().expm1(), ranks


def project(positions: Tensor, probabilities: Tensor, atoms: Tensor) -> Tensor:
    """Move mass at `positions` [batch, n] onto the ascending `atoms`; gives [batch, atoms].

    Each mass is shared between the two atoms around it so that the mean is kept. One that falls
    exactly on an atom stays there whole, and one beyond the ends goes to the end.
    """
    positions = positions.clamp(atoms[:1], atoms[-1:])
    below = torch.searchsorted(atoms[1:-1], positions, right=True)
    lower, upper = atoms[below], atoms[below + 1]
    raised = probabilities * (positions - lower) / (upper - lower)
    projected = probabilities.new_zeros(len(positions), len(atoms))
    # Unlike `scatter_add_`, this adds in a fixed order on a GPU too.
    rows = torch.arange(len(positions), device=positions.device)[:, None]
    projected.index_put_((rows, below), probabilities - raised, accumulate=True)
    return projected.index_put_((rows, below + 1), raised, accumulate=True)
