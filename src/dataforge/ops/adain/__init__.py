"""AdaIN with a style for each Voronoi cell. An image is encoded once, and each cell is decoded only where it lies.

Read in this order: `network` is the model, `draw` what is random, `blocks` which parts of which layer a cell needs,
and `render` the steps from pixels to pixels. The layers themselves run in `winograd_convolutions` on most CPUs, and
otherwise in `torch_convolutions`.

    block    32 x 32 pixels of the image's fixed grid, or the values of a layer that stand for them
    square   4 x 4 pixels of a block, the unit in which distances to a cell are kept
    box      the smallest rectangle around a cell's pixels in one block
    region   a cell, or an even part of a cell that is too large for one pass
    pass     the blocks that go through the network together
    window   a block with a rim of one value from its neighbours, which a 3x3 convolution needs
    tile     4 x 4 outputs of one layer, which the Winograd kernel computes at once
"""

MIN_SIDE = 16  # below this the deepest layer has one pixel, which cannot be reflected
