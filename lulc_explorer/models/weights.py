"""Weights files. They are safetensors with a JSON header, so opening a stranger's cannot run code."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from lulc_explorer.core.files import StrPath, check_version, replacing
from lulc_explorer.errors import FormatError

FORMAT_VERSION = 1

Network = TypeVar("Network", bound=torch.nn.Module)


@dataclass(frozen=True)
class Weights:
    """A network's tensors, the name of its model, and what that model needs to rebuild and use it."""

    model: str
    config: dict[str, Any]
    tensors: dict[str, torch.Tensor]

    @classmethod
    def read(cls, path: StrPath) -> Self:
        try:
            with safe_open(Path(path), "pt") as file:
                header = file.metadata() or {}
                check_version(header.get("format_version"), FORMAT_VERSION, path=path, kind="weights file")
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            weights = cls(header["model"], {**json.loads(header["config"])}, tensors)
        except (SafetensorError, OSError, KeyError, TypeError, json.JSONDecodeError) as error:
            raise FormatError(f"{path} is damaged, or is not a safetensors weights file.") from error
        if not all(
            each.dtype in (torch.float32, torch.int64) and each.isfinite().all() for each in tensors.values()
        ):
            raise FormatError(f"{path} holds weights that are not finite 32-bit numbers.")
        if "hash" in header and header["hash"] != weights.hash:
            raise FormatError(f"{path} is damaged: it does not match its own checksum.")
        return weights

    def write(self, path: StrPath) -> None:
        header = {
            "format_version": str(FORMAT_VERSION),
            "model": self.model,
            "config": json.dumps(self.config),
            "hash": self.hash,
        }
        tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in self.tensors.items()}
        with replacing(path) as scratch:
            scratch.write_bytes(save(tensors, header))

    def restore(self, build: Callable[[dict[str, Any]], Network]) -> Network:
        """Build a network from the config and fill it, once sure that the tensors are the ones it needs."""
        try:
            with torch.device("meta"):  # a false config must not be able to ask for all the memory
                wanted = {name: tensor.shape for name, tensor in build(self.config).state_dict().items()}
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise FormatError(f"The settings stored with these {self.model} weights are damaged.") from error
        if wanted != {name: tensor.shape for name, tensor in self.tensors.items()}:
            raise FormatError(f"These {self.model} weights do not fit the network that they describe.")
        network = build(self.config)
        network.load_state_dict(self.tensors)
        return network.eval()

    @property
    def hash(self) -> str:
        """The first 16 hexadecimal digits of a SHA-256 over the config and the tensors."""
        digest = hashlib.sha256(json.dumps(self.config, sort_keys=True).encode())
        for name in sorted(self.tensors):
            values = self.tensors[name].detach().cpu().contiguous().flatten()
            digest.update(name.encode() + values.view(torch.uint8).numpy().tobytes())
        return digest.hexdigest()[:16]
