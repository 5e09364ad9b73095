"""The default model's sizes and calibration, which are stored with its weights."""

from dataclasses import dataclass

from lulc_explorer.models.weights import ModelConfig


@dataclass(frozen=True)
class NeighborhoodConfig(ModelConfig):
    """The calibration was chosen on the training maps. The defaults are what weights of format 1 get."""

    model = "neighborhood"

    classes: tuple[str, ...] = ()
    """The keys of the classes that have a learned identity."""
    identities: int = 320
    """Rows in the table of identities, of which one serves all other classes."""
    width: int = 64
    light: int = 16
    """The width of the one layer that scores classes absent from the 7 x 7 square."""
    depth: int = 3
    pooling: float = 0.5

    # How members vary: see `variation`.
    roughness: tuple[float, float] = (0.15, 0.5)
    warmth: tuple[float, float] = (-0.025, -0.007)
    """The mean log of a member's temperature, on land of each `roughness`."""
    warmth_spread: float = 0.025
    novelty: float = 0.05
    """The mean of what a member adds to the logit of each class that is under `rare_share` nearby."""
    novelty_spread: float = 0.17
    rare_share: float = 0.1
    class_spread: float = 0.05
    """The standard deviation of what it adds for each class alone."""
    developed_spread: float = 0.045
    """The same for all developed classes together."""
    pull: float = 2.0
    """What all members add for a road or river, per unit by which a bridge's hint passes `pull_from`."""
    pull_from: float = 0.6

    # How a large hole is held to its rim: see `anchor`.
    anchor_depths: tuple[float, float] = (12.0, 30.0)
    """The anchor starts to hold at the first depth, in pixels, and holds fully from the second."""
    hole_depths: tuple[float, float] = (30.0, 50.0)
    """The same for the hole's deepest pixel. In a smaller hole the network alone does better."""
    blend: tuple[float, float, float] = (0.7, 0.3, 0.0)
    """The weights of the wide view's scales in the expected shares."""
    purity: float = 1.1
    """A hole is purer than its rim, so the expected shares of the kinds are raised to this power."""
    developed_odds: float = 1.1
    """Steering falls a little short of its aim for development, so those odds are raised by this factor."""
    kind_concentration: float = 10.0
    """The Dirichlet concentration of the members' aims among the kinds."""
    class_concentration: float = 20.0
    """The same among the classes of a kind."""
    kind_gain: float = 5.0
    """The most that is added to a logit for a kind's shortfall."""
    class_gain: float = 1.0
    """The same for a class's."""
    place_gain: float = 0.1
    """The same for being expected just here."""
    slack_pixels: float = 200.0
    """A shortfall counts for little below this many pixels, plus `slack_share` of those behind the front."""
    slack_share: float = 0.02

    def __post_init__(self) -> None:
        self.require(len(self.classes) < self.identities, "classes must be fewer than identities")
        self.require(1 <= self.depth <= 64, "depth must be from 1 to 64")
        self.require(min(self.blend) >= 0, "blend must not be negative")
        for name in ("roughness", "anchor_depths", "hole_depths"):
            first, second = getattr(self, name)
            self.require(first < second, f"{name} must rise")
        for name in _POSITIVE:
            self.require(getattr(self, name) > 0, f"{name} must be positive")


_POSITIVE = (
    *("width", "light", "rare_share", "purity", "developed_odds"),
    *("kind_concentration", "class_concentration", "slack_pixels", "slack_share"),
)
