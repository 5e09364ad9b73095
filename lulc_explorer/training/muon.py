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


def muon_and_adam(network: torch.nn.Module, *, rate: float, decay: float) -> list[torch.optim.Optimizer]:
    """Muon for the layers' matrices, and Adam for biases, scores and the table of identities."""
    matrices: list[torch.Tensor] = []
    rest: list[torch.Tensor] = []
    for name, parameter in network.named_parameters():
        is_matrix = parameter.ndim == 2 and len(parameter) > 1 and name != "identity"
        (matrices if is_matrix else rest).append(parameter)
    return [
        Muon(matrices, lr=rate, weight_decay=decay),
        torch.optim.AdamW(rest, rate, betas=(0.9, 0.99), weight_decay=0, fused=True),
    ]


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
