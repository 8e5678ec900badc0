"""What each kind computes, as a draw and a render.

- `draw` takes a random generator and gives small, plain parameters.
- `plan`, where a kind has one, works out on the host whatever else follows from the draws of a batch.
- `render` takes a batch of pixels and gives pixels on the same device. It reads no file and copies nothing to the host.

Images are uint8, N x 3 x H x W, with any strides. `staging` carries images and plans to a GPU.
"""
