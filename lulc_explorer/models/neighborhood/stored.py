"""The default model's weights as plain arrays, which is all that sampling needs."""

from dataclasses import replace
from pathlib import Path

from numpy.typing import NDArray

from lulc_explorer.models.neighborhood import compiled, perceptron, stencil
from lulc_explorer.models.neighborhood.adviser import ADVICE_FACTS
from lulc_explorer.models.neighborhood.config import NeighborhoodConfig
from lulc_explorer.models.neighborhood.lines.courses import STEP_FACTS
from lulc_explorer.models.neighborhood.lines.plan import LINK_FACTS
from lulc_explorer.models.weights import Weights

SHIPPED_WEIGHTS = Path(__file__).with_name("weights.safetensors")
PERCEPTRON_FACTS = {"links": LINK_FACTS, "steps": STEP_FACTS, "adviser": ADVICE_FACTS}


def completed(weights: Weights, config: NeighborhoodConfig) -> Weights:
    """The weights of all four networks, checked against `config`."""
    layers = {"pixels": compiled.shapes(config)}
    layers |= {part: perceptron.shapes(facts) for part, facts in PERCEPTRON_FACTS.items()}
    shapes = {f"{part}.{name}": shape for part, own in layers.items() for name, shape in own.items()}
    if weights.version > 1:
        weights.check_shapes(shapes)
        return weights
    # Format 1 holds the pixel network alone. It never learned of lines or given pixels, so it is made
    # blind to their slots. The other parts are the shipped ones.
    weights.check_shapes(layers["pixels"])
    pixels = {f"pixels.{name}": array.copy() for name, array in weights.arrays.items()}
    shared = pixels["pixels.shared.weight"].reshape(-1, 4, stencil.ROW)
    shared[:, stencil.KNOWN, stencil.PLANNED :] = shared[:, stencil.KNOWN + 1 :, stencil.BINS :] = 0
    for layer in ("own", "light_own"):
        pixels[f"pixels.{layer}.weight"][:, stencil.GIVEN_BESIDE - stencil.ROW :] = 0
    borrowed = Weights.read(SHIPPED_WEIGHTS).arrays
    others = {name: array for name, array in borrowed.items() if not name.startswith("pixels.")}
    return replace(weights, arrays=others | pixels)


def part_of(weights: Weights, part: str) -> dict[str, NDArray]:
    """One network's arrays, by the names that it has for them."""
    named = ((name.partition("."), array) for name, array in weights.arrays.items())
    return {rest: array for (owner, _, rest), array in named if owner == part}
