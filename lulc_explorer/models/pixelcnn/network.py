"""The PixelConstrainedCNN: a gated autoregressive network and an auxiliary ResNet, whose logits add.

Both take class indices shaped (tile, y, x), where `UNKNOWN` is a pixel that they cannot see. In general
networks, the auxiliary one also hands the other a guide: features of what is observed all around each pixel.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from lulc_explorer.models.pixelcnn.config import CONDITIONS, PixelCNNConfig


def one_hot(indices: Tensor, classes: int) -> Tensor:
    """Shaped (tile, class, y, x), and all zero at an unknown pixel, like the padding beyond a tile."""
    # The classes lie last in memory, which every later layer keeps and convolutions are fastest with.
    return (indices[..., None] == torch.arange(classes, device=indices.device)).float().permute(0, 3, 1, 2)


def gate(features: Tensor) -> Tensor:
    value, opening = features.chunk(2, dim=1)
    return value.tanh() * opening.sigmoid()


class GatedBlock(nn.Module):
    """One layer of two stacks: the vertical has seen the rows above, the horizontal also the row so far.

    Kernels may be stored `whole`, as the paper counts them. Their half that faces later pixels is then cut
    off before each convolution, which equals masking it and saves the multiplications by zero.
    """

    def __init__(self, filters: int, kernel: int, dilation: int, *, whole: bool) -> None:
        super().__init__()
        self.taps = kernel // 2 + 1
        self.dilation = dilation
        self.reach = kernel // 2 * dilation
        self.vertical = nn.Conv2d(filters, 2 * filters, (kernel if whole else self.taps, kernel))
        self.link = nn.Conv2d(2 * filters, 2 * filters, 1)
        self.horizontal = nn.Conv2d(filters, 2 * filters, (1, kernel if whole else self.taps))
        self.output = nn.Conv2d(filters, filters, 1)

    @property
    def vertical_weight(self) -> Tensor:
        return self.vertical.weight[:, :, : self.taps]

    @property
    def horizontal_weight(self) -> Tensor:
        return self.horizontal.weight[..., : self.taps]

    def forward(self, vertical: Tensor, horizontal: Tensor) -> tuple[Tensor, Tensor]:
        above = functional.pad(vertical, (self.reach, self.reach, self.reach, 0))
        above = functional.conv2d(above, self.vertical_weight, self.vertical.bias, dilation=self.dilation)
        left = functional.pad(horizontal, (self.reach, 0))
        left = functional.conv2d(left, self.horizontal_weight, self.horizontal.bias, dilation=self.dilation)
        return vertical + gate(above), horizontal + self.output(gate(left + self.link(above)))


class Autoregressive(nn.Module):
    """Logits for each pixel from the pixels before it in reading order.

    It has no batch normalisation, whose statistics would carry later pixels back while training.
    """

    def __init__(self, config: PixelCNNConfig) -> None:
        super().__init__()
        self.embedding = nn.Conv2d(config.classes, config.filters, 1, bias=False)
        self.blocks = nn.ModuleList(
            GatedBlock(config.filters, config.kernel, step, whole=not config.general)
            for step in config.dilations
        )
        self.head = nn.Conv2d(config.filters, config.classes, 1)
        nn.init.normal_(self.embedding.weight)

    def forward(self, indices: Tensor, guide: Tensor | float = 0.0) -> Tensor:
        embedded = self.embedding(one_hot(indices, self.embedding.in_channels))
        # Shifting by one row, and by one column, is what keeps each pixel from seeing itself.
        vertical = functional.pad(embedded, (0, 0, 1, -1)) + guide
        horizontal = functional.pad(embedded, (1, -1)) + guide
        for block in self.blocks:
            vertical, horizontal = block(vertical, horizontal)
        return self.head(horizontal.relu())


class ResidualBlock(nn.Module):
    """1 x 1, k x k and 1 x 1 convolutions, then squeeze-and-excite, which sees the whole tile.

    General networks have no batch normalisation, since its statistics would differ with the size of tile.
    """

    def __init__(self, config: PixelCNNConfig, dilation: int) -> None:
        super().__init__()
        filters, kernel, squeezed = config.auxiliary_filters or config.filters, config.kernel, config.squeezed
        norm = nn.Identity if config.general else nn.BatchNorm2d
        self.body = nn.Sequential(
            nn.Conv2d(filters, filters, 1, bias=config.general),
            norm(filters),
            nn.ReLU(inplace=True),
            nn.Conv2d(
                filters,
                filters,
                kernel,
                padding=kernel // 2 * dilation,
                dilation=dilation,
                bias=config.general,
            ),
            norm(filters),
            nn.ReLU(inplace=True),
            nn.Conv2d(filters, filters, 1),
        )
        self.excite = nn.Sequential(
            nn.Linear(filters, squeezed), nn.ReLU(), nn.Linear(squeezed, filters), nn.Sigmoid()
        )

    def forward(self, features: Tensor) -> Tensor:
        change = self.body(features)
        return features + change * self.excite(change.mean((2, 3)))[..., None, None]


class Auxiliary(nn.Module):
    """Logits and a guide for each pixel, from the observed pixels on every side of it."""

    def __init__(self, config: PixelCNNConfig) -> None:
        super().__init__()
        self.config, filters = config, config.auxiliary_filters or config.filters
        self.input = nn.Conv2d(
            config.classes + CONDITIONS * config.general, filters, config.kernel, padding="same"
        )
        dilations = config.auxiliary_dilations or config.dilations
        self.blocks = nn.Sequential(*(ResidualBlock(config, step) for step in dilations))
        self.head = nn.Conv2d(filters, config.classes, 1)
        self.guide = nn.Conv2d(filters, config.filters, 1) if config.general else None

    def forward(self, observed: Tensor, conditions: Tensor) -> tuple[Tensor, Tensor | float]:
        planes = one_hot(observed, self.config.classes)
        if self.config.general:
            told = conditions[:, None, None].expand(*observed.shape, -1)
            planes = torch.cat([planes.permute(0, 2, 3, 1), told], 3).permute(0, 3, 1, 2)
        features = self.blocks(self.input(planes)).relu()
        return self.head(features), self.guide(features) if self.guide else 0.0

    @torch.inference_mode()
    def advice(self, observed: NDArray[np.uint8], conditions: NDArray[np.float32]) -> Tensor:
        """The logits and then the guide, as the samplers read them: shaped (tile, y, x, feature)."""
        device, classes = self.head.weight.device, self.config.classes
        logits, guide = self(
            torch.tensor(observed, device=device), torch.tensor(conditions[None], device=device)
        )
        advice = logits.new_empty(*observed.shape, classes + self.config.filters)
        planes = advice.permute(0, 3, 1, 2)
        planes[:, :classes], planes[:, classes:] = logits, guide
        return advice


class PixelConstrainedCNN(nn.Module):
    """`seen` is 1 for the classes that training has met. The logits of any other mean nothing."""

    seen: Tensor

    def __init__(self, config: PixelCNNConfig) -> None:
        super().__init__()
        self.config = config
        self.autoregressive = Autoregressive(config)
        self.auxiliary = Auxiliary(config)
        self.register_buffer("seen", torch.zeros(config.classes, dtype=torch.int64))

    def forward(self, tiles: Tensor, observed: Tensor, conditions: Tensor) -> tuple[Tensor, Tensor]:
        """The summed logits and the auxiliary ones alone.

        `observed` is `tiles` with its hole unknown, and `conditions` has a row of the config's for each tile.
        """
        if self.training:
            met = one_hot(tiles, len(self.seen)).amax((2, 3)) > conditions[:, -1:]  # not in a foreign map
            self.seen |= met.any(0)
        auxiliary, guide = self.auxiliary(observed, conditions)
        return self.autoregressive(tiles, guide).float() + auxiliary, auxiliary
