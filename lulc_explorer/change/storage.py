"""The two files: a projection as NetCDF, and a model as a network in the Bayesian Interchange Format."""

import json
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyagrum as gum
import xarray as xr

from lulc_explorer.change.bayes import Network
from lulc_explorer.change.bins import Bins
from lulc_explorer.change.model import ChangeModel
from lulc_explorer.change.projection import FORMAT_VERSION
from lulc_explorer.ensemble import check_memory, save_ensemble
from lulc_explorer.errors import FormatError, LulcError
from lulc_explorer.files import StrPath, check_version, replacing
from lulc_explorer.legend import Legend

NETWORK_VERSION = 1

_HEADER = "// lulc-explorer "
_KEYWORDS = {"network", "variable", "probability", "property", "type", "discrete", "default", "table"}
_PLAIN = ("target", "preset", "pixel_size", "covariates", "shares", "patches", "scores")


def save_projection(projection: xr.Dataset, path: StrPath) -> None:
    """Write a projection as compressed CF NetCDF. An older file stays whole if this fails."""
    save_ensemble(projection, path)


def open_projection(path: StrPath) -> xr.Dataset:
    """Read into memory a projection that `save_projection` wrote."""
    try:
        with xr.open_dataset(
            Path(path).expanduser().resolve(), engine="h5netcdf", phony_dims="access"
        ) as stored:
            check_version(stored.attrs.get("format_version"), FORMAT_VERSION, path=path, kind="projection")
            if not {"probability", "landcover", "observed"} <= {*stored}:
                raise FormatError(f"{path} is not a LULC Explorer projection: it has no probabilities.")
            check_memory(
                stored.nbytes, f"The projection in {path}", "open it lazily with xarray.open_dataset"
            )
            return stored.load()
    except (OSError, RuntimeError, KeyError) as error:
        raise FormatError(f"{path} is missing or damaged, or is not a NetCDF-4 file.") from error


def to_pyagrum(network: Network) -> gum.BayesNet:
    """The same network in pyAgrum, with each name cut down to the letters that its file formats allow."""
    result, words = gum.BayesNet("land_change"), _words(network.states)
    for node, states in network.states.items():
        result.add(gum.LabelizedVariable(words[node], "", list(_words(states).values())))
    for node, parents in network.parents.items():
        for parent in reversed(parents):  # pyAgrum's axes run from the newest parent to the node
            result.addArc(words[parent], words[node])
        result.cpt(words[node]).fillWith(network.tables[node].ravel().tolist())
    return result


def save_model(model: ChangeModel, path: StrPath) -> None:
    """Write a BIF file that other programs read. Its first line, a comment, holds the bins and the legend."""
    facts = {
        "format_version": NETWORK_VERSION,
        **{name: getattr(model, name) for name in _PLAIN},
        "legend": json.loads(model.legend.to_json()),
        "states": model.network.states,
        "bins": {name: vars(bins) for name, bins in model.bins.items()},
    }
    with replacing(path) as scratch, tempfile.TemporaryDirectory() as folder:
        to_pyagrum(model.network).saveBIF(str(plain := Path(folder) / "network.bif"))
        scratch.write_text(f"{_HEADER}{json.dumps(facts)}\n{plain.read_text('utf-8')}", "utf-8")


def open_model(path: StrPath) -> ChangeModel:
    """Read a model that `save_model` wrote. Its arcs and tables may have been edited since."""
    try:
        header, _, text = Path(path).expanduser().read_text("utf-8-sig", "replace").partition("\n")
        facts = json.loads(header.removeprefix(_HEADER)) if header.startswith(_HEADER) else {}
        check_version(facts.get("format_version"), NETWORK_VERSION, path=path, kind="network")
        network = _parsed(text, {node: tuple(states) for node, states in facts["states"].items()})
        plain: dict[str, Any] = {
            name: tuple(facts[name]) if isinstance(facts[name], list) else facts[name] for name in _PLAIN
        }
        plain["patches"] = {
            kind: {int(size): n for size, n in of.items()} for kind, of in facts["patches"].items()
        }
        bins = {
            name: Bins(tuple(cut["edges"]), tuple(cut["categories"])) for name, cut in facts["bins"].items()
        }
        legend = Legend.from_json(json.dumps(facts["legend"]))
        if any(cut.states != network.states[name] for name, cut in bins.items()):
            raise ValueError("the bins are not the states")
        return ChangeModel(network=network, legend=legend, bins=bins, **plain).checked()
    except LulcError:
        raise
    except OSError as error:
        raise FormatError(f"Cannot read {path}: {error.strerror}.") from error
    except (
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        IndexError,
        SyntaxError,
        gum.GumException,
    ) as error:
        raise FormatError(
            f"{path} is damaged: its network cannot be read, or does not fit its first line."
        ) from error


def _parsed(text: str, states: dict[str, tuple[str, ...]]) -> Network:
    stored = gum.BayesNet()
    with tempfile.TemporaryDirectory() as folder:
        (plain := Path(folder) / "network.bif").write_text(text, "utf-8")
        stored.loadBIF(str(plain))
    words = _words(states)
    nodes = {word: node for node, word in words.items()}
    parents, tables = {}, {}
    for node, word in words.items():
        if [*stored.variable(word).labels()] != [*_words(states[node]).values()]:
            raise ValueError(f"the states of {node} differ")
        axes = [nodes[name] for name in reversed(stored.cpt(word).names)]
        parents[node] = tuple(name for name in states if name in axes[:-1])
        tables[node] = np.transpose(
            stored.cpt(word).toarray(), [axes.index(n) for n in (*parents[node], node)]
        )
    network = Network(states, parents, tables)
    for node, table in tables.items():
        network = network.with_table(node, table)
    return network


def _words(names: Iterable[str]) -> dict[str, str]:
    words: dict[str, str] = {}
    for name in names:
        word = re.sub(r"[^A-Za-z0-9]+", "_", name.replace("-", "minus_")).strip("_")
        word = word if word[:1].isalpha() and word not in _KEYWORDS else f"_{word}"
        while word in words.values():
            word += "_"
        words[name] = word
    return words
