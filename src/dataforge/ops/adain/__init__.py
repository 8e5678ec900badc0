"""AdaIN with a style for each Voronoi cell. An image is encoded once, and each cell is decoded only where it lies.

Read in this order: `network` is the model, `draw` what is random, `blocks` which parts of which layer a cell needs,
and `render` the steps from pixels to pixels. The layers themselves run in `cpu_convolutions` or `gpu_convolutions`.
"""

MIN_SIDE = 16  # below this the deepest layer has one pixel, which cannot be reflected
