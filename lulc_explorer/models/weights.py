"""Weights files. They are safetensors with a JSON header, so opening a stranger's cannot run code."""

import hashlib
import json
import math
from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar, get_args, get_origin

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from lulc_explorer.core.files import StrPath, check_version, replacing
from lulc_explorer.errors import FormatError, LegendError
from lulc_explorer.legend import Legend

if TYPE_CHECKING:  # it takes seconds to import, and the default model samples without it
    import torch

FORMAT_VERSION = 2

Module = TypeVar("Module", bound="torch.nn.Module")


@dataclass(frozen=True)
class Weights:
    """A network's tensors, the name of its model, and what that model needs to rebuild and use it."""

    model: str
    config: dict[str, Any]
    arrays: dict[str, NDArray]
    version: int = FORMAT_VERSION

    @classmethod
    def of(cls, model: str, config: dict[str, Any], tensors: Mapping[str, "torch.Tensor"]) -> Self:
        return cls(model, config, {name: tensor.numpy(force=True) for name, tensor in tensors.items()})

    @classmethod
    def read(cls, path: StrPath) -> Self:
        try:
            with safe_open(Path(path), "numpy") as file:
                header = file.metadata() or {}
                stated = header.get("format_version")
                version = check_version(stated, FORMAT_VERSION, path=path, kind="weights file")
                names = file.keys()
                plain = (name for name in names if file.get_slice(name).get_dtype() in ("F32", "I64"))
                arrays = {name: file.get_tensor(name).copy() for name in plain}
            weights = cls(header["model"], {**json.loads(header["config"])}, arrays, version)
        except (SafetensorError, OSError, KeyError, TypeError, json.JSONDecodeError) as error:
            raise FormatError(f"{path} is damaged, or is not a safetensors weights file.") from error
        if len(arrays) < len(names) or not all(np.isfinite(each).all() for each in arrays.values()):
            raise FormatError(f"{path} holds weights that are not finite 32-bit numbers.")
        if "hash" in header and header["hash"] != weights.hash:
            raise FormatError(f"{path} is damaged: it does not match its own checksum.")
        return weights

    def write(self, path: StrPath) -> None:
        header = {
            "format_version": str(self.version),
            "model": self.model,
            "config": json.dumps(self.config),
            "hash": self.hash,
        }
        arrays = {name: np.asarray(array, order="C") for name, array in self.arrays.items()}
        with replacing(path) as scratch:
            scratch.write_bytes(save(arrays, header))

    @property
    def tensors(self) -> dict[str, "torch.Tensor"]:
        """Views of the arrays."""
        import torch

        return {name: torch.from_numpy(array) for name, array in self.arrays.items()}

    def check_shapes(self, wanted: Mapping[str, tuple[int, ...]]) -> None:
        if wanted != {name: array.shape for name, array in self.arrays.items()}:
            raise FormatError(f"These {self.model} weights do not fit the network that they describe.")

    def restore(self, build: Callable[[], Module]) -> Module:
        """Build a network and fill it, once sure that the tensors are the ones it needs."""
        import torch

        try:
            with torch.device("meta"):  # a false config must not be able to ask for all the memory
                wanted = {name: tensor.shape for name, tensor in build().state_dict().items()}
        except (TypeError, RuntimeError) as error:
            raise FormatError(f"The settings stored with these {self.model} weights are damaged.") from error
        self.check_shapes(wanted)
        network = build()
        network.load_state_dict(self.tensors)
        return network.eval()

    @property
    def hash(self) -> str:
        """The first 16 hexadecimal digits of a SHA-256 over the config and the tensors."""
        digest = hashlib.sha256(json.dumps(self.config, sort_keys=True).encode())
        for name in sorted(self.arrays):
            digest.update(name.encode() + self.arrays[name].tobytes())
        return digest.hexdigest()[:16]


@dataclass(frozen=True)
class ModelConfig:
    """A model's sizes and every constant that shapes its samples. Its fields are a file's `config`."""

    model: ClassVar[str]

    @classmethod
    def of(cls, weights: Weights) -> Self:
        if weights.model != cls.model:
            raise FormatError(f"These weights are for {weights.model}, not for {cls.model}.")
        kinds = {field.name: field.type for field in fields(cls)}
        try:
            stored = cls._from_format_1(weights.config) if weights.version == 1 else weights.config
            if odd := sorted(kinds.keys() ^ stored.keys()):
                raise ValueError(f"{odd[0]} is {'missing' if odd[0] in kinds else 'unknown'}")
            return cls(**{name: _parse(name, stored[name], kind) for name, kind in kinds.items()})
        except (ValueError, TypeError, OverflowError) as error:
            cause = "the legend cannot be read" if isinstance(error, LegendError) else error
            raise FormatError(
                f"The settings stored with these {cls.model} weights are damaged: {cause}."
            ) from error

    def weights(self, network: "torch.nn.Module") -> Weights:
        stored = {
            name: value.to_json() if isinstance(value, Legend) else value
            for name, value in vars(self).items()
        }
        return Weights.of(self.model, stored, network.state_dict())

    @staticmethod
    def require(holds: bool, rule: str) -> None:
        if not holds:
            raise ValueError(rule)

    @classmethod
    def _from_format_1(cls, stored: dict[str, Any]) -> dict[str, Any]:
        """Format 1 left out the constants, which were the defaults, and nested any sizes that it held."""
        merged = {field.name: field.default for field in fields(cls) if field.default is not MISSING} | stored
        sizes = merged.pop("architecture", {})
        return merged | sizes


def _parse(name: str, value: Any, kind: Any) -> Any:
    """A value from JSON as the type that its field declares."""
    if get_origin(kind) is tuple and isinstance(value, list | tuple):
        parts = get_args(kind)
        if parts[-1] is ... or len(value) == len(parts):
            return tuple(_parse(name, each, parts[0]) for each in value)
    if kind is Legend:
        return Legend.from_json(value)
    if kind is float and type(value) in (int, float) and math.isfinite(value):
        return float(value)
    if kind in (int, str, bool) and type(value) is kind:
        return value
    raise ValueError(f"{name} cannot be {value!r:.40}")
