"""The kinds as torchvision v2 transforms, which make a fresh twin of every sample at every call.

Each takes its kind's options as keywords, and computes what the shards hold, on the device of its input.
"""

from dataforge.transforms.corrupt import Corrupt
from dataforge.transforms.eed import EED
from dataforge.transforms.shuffle import Shuffle
from dataforge.transforms.voronoi import Voronoi

__all__ = ["EED", "Corrupt", "Shuffle", "Voronoi"]
