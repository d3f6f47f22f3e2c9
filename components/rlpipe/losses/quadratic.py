"""NAF's advantage (Gu et al. 2016)."""

import torch
from torch import Tensor


def quadratic_advantage(offset: Tensor, entries: Tensor) -> Tensor:
    """`-1/2 offset^T L L^T offset`, of shape [batch].

    `offset` [batch, n] is the action less the best one. `entries` [batch, n(n+1)/2] holds the
    logarithm of L's diagonal, then what lies below it, row by row.
    """
    size = offset.shape[1]
    rows, columns = torch.tril_indices(size, size, -1, device=offset.device)
    lower = torch.diag_embed(entries[:, :size].exp())
    lower[:, rows, columns] = entries[:, size:]
    return -0.5 * (offset[:, :, None] * lower).sum(1).square().sum(1)
