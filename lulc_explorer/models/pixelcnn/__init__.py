"""The PixelConstrainedCNN of "Deep autoregressive modeling for land use and land cover"."""

from lulc_explorer.models.pixelcnn.model import PixelCNN

__all__ = ["PixelCNN"]
