"""Muon: momentum whose update is made orthogonal, so that rare inputs learn as fast as common ones.

`torch.optim.Muon` works in bfloat16, which most CPUs emulate slowly. This one stays in float32.
"""

from collections.abc import Iterable
from typing import Any

import torch

MOMENTUM = 0.95
# A quintic whose iterates push every singular value towards 1.
LINEAR, CUBIC, QUINTIC = 3.4445, -4.775, 2.0315


class Muon(torch.optim.Optimizer):
    """A convolution's kernel counts as a matrix with a row for each output."""

    def __init__(self, matrices: Iterable[torch.Tensor], *, lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for matrix in group["params"]:
                velocity = self.state[matrix].setdefault("velocity", torch.zeros_like(matrix))
                velocity.lerp_(matrix.grad, 1 - MOMENTUM)
                update = _orthogonalize(matrix.grad.lerp(velocity, MOMENTUM).flatten(1))
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                rate = group["lr"] * 0.2 * max(update.shape) ** 0.5  # a step as large as Adam's
                matrix.sub_(update.reshape(matrix.shape), alpha=rate)


def _orthogonalize(matrix: torch.Tensor) -> torch.Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalize(matrix.T).T
    matrix = matrix / matrix.norm().clamp(min=1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(
            matrix, torch.addmm(gram, gram, gram, beta=CUBIC, alpha=QUINTIC), matrix, beta=LINEAR
        )
    return matrix
