"""The two files: a projection as NetCDF, and a model as a network in the Bayesian Interchange Format."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyagrum as gum
import xarray as xr

from lulc_explorer.change.bayes import Network
from lulc_explorer.change.bayes.scores import check_size
from lulc_explorer.change.bayes.scratch import scratch_file
from lulc_explorer.change.bins import Bins
from lulc_explorer.change.evidence import layer_names
from lulc_explorer.change.learning import PRESETS
from lulc_explorer.change.model import KINDS, ChangeModel, class_states
from lulc_explorer.change.projection import FORMAT_VERSION
from lulc_explorer.core.files import StrPath, check_version, replacing
from lulc_explorer.core.memory import check_memory
from lulc_explorer.errors import FormatError, SettingError, TooLargeError
from lulc_explorer.legend import Legend
from lulc_explorer.store import MAX_PIXELS, cf

NETWORK_VERSION = 1

_HEADER = "// lulc-explorer "
_KEYWORDS = {"network", "variable", "probability", "property", "type", "discrete", "default", "table"}
_PLAIN = ("target", "preset", "pixel_size", "covariates", "shares", "patches", "scores")
_DAMAGE = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    OverflowError,
    RecursionError,
    SyntaxError,
    gum.GumException,
)
_LONGEST_WORD = 1000


def save_projection(projection: xr.Dataset, path: StrPath) -> None:
    """Write a projection as compressed CF NetCDF. An older file stays whole if this fails."""
    cf.write(projection, path)


def open_projection(path: StrPath) -> xr.Dataset:
    """Read into memory a projection that `save_projection` wrote."""
    stored = cf.read(path, kind="projection", version=FORMAT_VERSION)
    if not {"probability", "landcover", "observed", "legend", "target"} <= {*stored, *stored.attrs}:
        raise FormatError(f"{path} is not a LULC Explorer projection: it has no probabilities.")
    return stored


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
    with scratch_file("network.bif") as plain:
        to_pyagrum(model.network).saveBIF(str(plain))
        text = plain.read_text("utf-8")
    with replacing(path) as scratch:
        scratch.write_text(f"{_HEADER}{json.dumps(facts)}\n{text}", "utf-8")


def open_model(path: StrPath) -> ChangeModel:
    """Read a model that `save_model` wrote. Its arcs and tables may have been edited since."""
    file = Path(path).expanduser()
    try:
        with file.open(encoding="utf-8-sig", errors="replace") as lines:
            facts = json.loads(lines.readline()) if lines.read(len(_HEADER)) == _HEADER else {}
            check_version(facts.get("format_version"), NETWORK_VERSION, path=path, kind="network")
            check_memory(50 * file.stat().st_size, f"The network in {path}", "use fewer parents or bins")
            return _model(facts, lines.read())
    except (FormatError, SettingError, TooLargeError):
        raise
    except OSError as error:
        raise FormatError(f"Cannot read {path}: {error.strerror}.") from error
    except _DAMAGE as error:
        raise FormatError(
            f"{path} is damaged: its network cannot be read, or does not fit its first line."
        ) from error


def _model(facts: dict[str, Any], text: str) -> ChangeModel:
    """The model of a file's first line and its text. It raises one of `_DAMAGE` unless they agree."""
    states = {node: tuple(names) for node, names in facts["states"].items()}
    model = ChangeModel(
        network=_parsed(text, states),
        legend=Legend.from_json(json.dumps(facts["legend"])),
        target=tuple(map(int, facts["target"])),
        preset=facts["preset"],
        pixel_size=None if facts["pixel_size"] is None else float(facts["pixel_size"]),
        bins={
            name: Bins(tuple(cut["edges"]), tuple(cut["categories"])) for name, cut in facts["bins"].items()
        },
        covariates=tuple(facts["covariates"]),
        shares=tuple(map(int, facts["shares"])),
        patches={
            kind: {int(size): int(n) for size, n in of.items()} for kind, of in facts["patches"].items()
        },
        scores=dict(facts["scores"]),
    )
    codes, classes = {*model.legend.codes.tolist()}, class_states(model.legend)
    core = {"old": classes, "change": KINDS, "new": classes}
    patches = [model.patches[kind] for kind in KINDS[1:] if "change" in states]
    agreements = (
        states
        == {node: core[node] for node in core if node in states or node == "new"}
        | {name: cut.states for name, cut in model.bins.items()},
        {*model.covariates} <= {*model.bins} <= {*model.covariates, *layer_names(model.shares)},
        "change" not in states or model.network.parents["new"] == ("old", "change"),
        model.preset in PRESETS and set() < {*model.target} < codes and {*model.shares} <= codes,
        all(0 < number <= MAX_PIXELS for sizes in patches for number in (*sizes, *sizes.values())),
    )
    if not all(agreements):
        raise ValueError("the facts contradict each other")
    return model.checked()


def _parsed(text: str, states: dict[str, tuple[str, ...]]) -> Network:
    words, stored = _words(states), gum.BayesNet()
    nodes = {word: node for node, word in words.items()}
    # pyAgrum ends the whole process on a very long word or an unclosed quote, and sets no limit on a table.
    text = re.sub(r"""//.*|/\*[\s\S]*?(?:\*/|\Z)|\bproperty\s[^;]*;?|["']""", " ", text)
    if max(map(len, re.split(r"[\s,;]+", text))) > _LONGEST_WORD or len(
        re.findall(r"\bvariable\s", text)
    ) != len(nodes):
        raise ValueError("this is not the text that was saved")
    for family in re.findall(r"\bprobability\s*\(([^()]*)\)", text):
        check_size({nodes[word]: len(states[nodes[word]]) for word in re.findall(r"\w+", family)})
    with scratch_file("network.bif") as plain:
        plain.write_text(text, "utf-8")
        if stored.loadBIF(str(plain)):  # it only warns of a row that is too short, and fills it up
            raise ValueError("a table is not whole")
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
        word = re.sub(r"[^A-Za-z0-9]+", "_", name.replace("-", "minus_")).strip("_")[:200]
        word = word if word[:1].isalpha() and word not in _KEYWORDS else f"_{word}"
        while word in words.values():
            word += "_"
        words[name] = word
    return words
