"""Muon: momentum whose update is made orthogonal, so that rare inputs learn as fast as common ones.

`torch.optim.Muon` works in bfloat16, which most CPUs emulate slowly. This one stays in float32.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, cast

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
            alike = defaultdict(list)
            for matrix in group["params"]:
                alike[matrix.shape].append(matrix)
            for matrices in alike.values():
                self._update(matrices, group["lr"], group["weight_decay"])

    def _update(self, matrices: list[torch.Tensor], rate: float | torch.Tensor, decay: float) -> None:
        """Matrices of one shape go together, since a GPU takes as long to start a product as to do it."""
        for matrix in matrices:
            if not self.state[matrix]:
                self.state[matrix]["velocity"] = torch.zeros_like(matrix)
        velocities = [self.state[matrix]["velocity"] for matrix in matrices]
        gradients = [cast(torch.Tensor, matrix.grad) for matrix in matrices]
        torch._foreach_lerp_(velocities, gradients, 1 - MOMENTUM)
        update = _orthogonalize(torch.stack(gradients).lerp_(torch.stack(velocities), MOMENTUM).flatten(2))
        update = update * (0.2 * max(update.shape[1:]) ** 0.5)  # a step as large as Adam's
        weights = torch.stack(matrices)
        torch._foreach_sub_(matrices, (rate * (update.reshape(weights.shape) + decay * weights)).unbind())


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


def _orthogonalize(matrices: torch.Tensor) -> torch.Tensor:
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalize(matrices.mT).mT
    matrices = matrices / torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True).clamp(min=1e-12)
    for _ in range(5):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=CUBIC, alpha=QUINTIC)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=LINEAR)
    return matrices
