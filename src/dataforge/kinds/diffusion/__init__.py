"""The kind `diffusion`: DIDEX's pseudo-target domain."""
