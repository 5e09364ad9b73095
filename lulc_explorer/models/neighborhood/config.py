"""The default model's sizes and calibration, which are stored with its weights."""

from dataclasses import dataclass
from typing import Any

from lulc_explorer.models.weights import ModelConfig


@dataclass(frozen=True)
class NeighborhoodConfig(ModelConfig):
    """The calibration was chosen on the training maps."""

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
    warmth: tuple[float, float] = (-0.052, -0.032)
    """The mean log of a member's temperature, on land of each `roughness`."""
    coarse_warmth: float = 0.038
    """What pixels of 90 m or more add to it."""
    anchored_warmth: float = 0.01
    """What a hole that the anchor holds adds to it instead, if that is more."""
    advised_warmth: float = 0.025
    """What covariates add to it instead, if that is more."""
    warmth_spread: float = 0.027
    novelty: float = 0.02
    """The mean of what a member adds to the logit of each class that is under `rare_share` nearby."""
    novelty_spread: float = 0.17
    rare_share: float = 0.1
    class_spread: float = 0.065
    """The standard deviation of what it adds for each class alone."""
    developed_spread: float = 0.055
    """The same for all developed classes together."""
    developed_leaning: float = -0.075
    """What all add for development on fine pixels, times the undeveloped share of the land around."""
    growth_spread: float = 0.1
    """What a good earlier map adds to `developed_spread`."""
    foreign_spread: float = 2.3
    """What multiplies `class_spread` on a legend that the network never learned."""
    coarse_spread: float = 0.6
    """What multiplies the spreads of warmth, novelty and class on one that it did, at 90 m or more."""

    # Roads and rivers: see `lines`.
    longest_link: int = 400
    """The furthest apart that two linked ports can be, in pixels. With zero, no lines are planned."""
    link_leanings: tuple[float, float] = (-0.15, -0.7)
    """What is added to the logit of each link of a road, and of a river."""
    all_roads: float = 0.12
    """Known roads that take this share of the hole are all that it has. Fewer leave room for more."""
    telling_skill: float = 0.5
    """An earlier map that explains this share of the entropy needs no planned lines and no anchor."""

    # How a large hole is held to its rim: see `anchor`.
    anchor_depths: tuple[float, float] = (12.0, 30.0)
    """The anchor starts to hold at the first depth, in pixels, and holds fully from the second."""
    hole_depths: tuple[float, float] = (30.0, 50.0)
    """The same for the hole's deepest pixel. In a smaller hole the network alone does better."""
    vast_pixels: tuple[float, float] = (70_000.0, 200_000.0)
    """As a hole grows from the first size to the second, the anchor comes to hold its rim too."""
    blend: tuple[float, float, float] = (0.7, 0.3, 0.0)
    """The weights of the wide view's scales in the expected shares."""
    kind_aims: tuple[float, float] = (0.8, 0.3)
    """The standard deviation of the log of a member's aim for a kind: if rare, and if everywhere."""
    class_aims: tuple[float, float] = (1.0, 0.1)
    """The same for a class within its kind."""
    vast_aims: float = 0.75
    """Both shrink to this multiple as the hole grows from 10,000 pixels to 70,000."""
    kind_gain: float = 5.0
    """The most that is added to a logit for a kind's shortfall. An excess can take more."""
    class_gain: float = 1.0
    """The same for a class's."""
    slack_pixels: float = 200.0
    """A shortfall counts for little below this many pixels, plus `slack_share` of those behind the front."""
    slack_share: float = 0.02

    # How change since an earlier map is held to the prior's: see `pace`.
    pace_patches: tuple[float, float] = (15.0, 40.0)
    """It holds fully where patches of change have the first size, in pixels, and loosely from the second."""
    loosest_pace: float = 0.2
    """How firmly it then holds a large hole, from 0 to 1."""
    pace_pixels: tuple[float, float] = (1000.0, 3000.0)
    """A hole counts as large from the second size. Up to the first, its rim says more than the prior."""
    pace_gain: float = 3.0
    """What is added to a logit for each unit in the log of the shortfall."""
    pace_limits: tuple[float, float] = (-1.5, 5.0)
    """The least and the most that is added."""
    pace_spread: float = 0.4
    """The coefficient of variation of a member's amount, besides what the size of the patches gives."""
    pace_reach: float = 8.0
    """How far from the hole, in pixels, visible change corrects the prior's rate."""

    @classmethod
    def _from_format_1(cls, stored: dict[str, Any]) -> dict[str, Any]:
        """Its network never learned to follow lines, so none are planned, and it keeps its own leanings."""
        return super()._from_format_1(_FORMAT_1 | stored)

    def __post_init__(self) -> None:
        self.require(len(self.classes) < self.identities, "classes must be fewer than identities")
        self.require(1 <= self.depth <= 64, "depth must be from 1 to 64")
        self.require(0 <= self.longest_link <= 10_000, "longest_link must be from 0 to 10,000")
        self.require(min(self.blend) >= 0, "blend must not be negative")
        for name in (
            "roughness",
            "anchor_depths",
            "hole_depths",
            "vast_pixels",
            "pace_patches",
            "pace_pixels",
            "pace_limits",
        ):
            first, second = getattr(self, name)
            self.require(first < second, f"{name} must rise")
        self.require(self.pace_patches[0] > 0, "pace_patches must be positive")
        for name in _POSITIVE:
            self.require(getattr(self, name) > 0, f"{name} must be positive")


_POSITIVE = (
    "width",
    "light",
    "rare_share",
    "slack_pixels",
    "slack_share",
    "pace_reach",
    "all_roads",
    "coarse_spread",
)
_FORMAT_1: dict[str, Any] = {
    "longest_link": 0,
    "warmth": (-0.025, -0.007),
    "coarse_warmth": 0.0,
    "warmth_spread": 0.025,
    "vast_aims": 0.65,
    "anchored_warmth": 0.0,
    "advised_warmth": 0.0,
    "foreign_spread": 1.0,
    "coarse_spread": 1.0,
    "novelty": 0.05,
    "class_spread": 0.05,
    "developed_spread": 0.045,
    "developed_leaning": 0.0,
}
