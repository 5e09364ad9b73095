"""The state of an unfinished run, kept so that it can go on after a kill."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from lulc_explorer.errors import OutputError
from lulc_explorer.models.weights import Weights


@dataclass(frozen=True)
class Checkpoint:
    """`run` identifies the maps and settings, so that one run never continues another."""

    path: Path
    run: str
    network: torch.nn.Module
    optimizers: Sequence[torch.optim.Optimizer]

    def save(self, step: int) -> None:
        tensors = {f"network/{name}": tensor for name, tensor in self.network.state_dict().items()}
        for number, optimizer in enumerate(self.optimizers):
            for index, state in optimizer.state_dict()["state"].items():
                tensors |= {f"{number}/{index}/{name}": tensor for name, tensor in state.items()}
        Weights("checkpoint", {"run": self.run, "step": step}, tensors).write(self.path)

    def resume(self) -> int:
        """Restore the network and the optimisers, and return how many steps they have taken."""
        if not self.path.exists():
            return 0
        stored = Weights.read(self.path)
        if stored.config.get("run") != self.run:
            raise OutputError(
                f"{self.path} holds an unfinished run with other maps or settings, "
                "so repeat those, delete it, or choose another output."
            )
        parts: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
        for key, tensor in stored.tensors.items():
            owner, name = key.split("/", 1)
            parts[owner][name] = tensor
        self.network.load_state_dict(parts["network"])
        for number, optimizer in enumerate(self.optimizers):
            state: dict[int, dict[str, torch.Tensor]] = defaultdict(dict)
            for key, tensor in parts[str(number)].items():
                index, name = key.split("/")
                state[int(index)][name] = tensor
            optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
        return stored.config["step"]
