"""The kind `eed`: edge-enhancing diffusion."""
