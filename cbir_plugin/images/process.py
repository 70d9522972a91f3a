"""Pillow's process-wide options. Our commands set them; the library leaves an application's alone."""

import warnings

from PIL import Image

from cbir_plugin.settings import Settings


def configure_pillow(settings: Settings) -> None:
    """Let ``max_picture_pixels`` be the limit that counts, and silence warnings that we act on ourselves."""
    Image.MAX_IMAGE_PIXELS = 2 * settings.max_picture_pixels  # The AVIF reader takes half of it.
    warnings.simplefilter("ignore", Image.DecompressionBombWarning)
    warnings.filterwarnings("ignore", category=UserWarning, module="PIL")  # Damaged tags, which we skip.
