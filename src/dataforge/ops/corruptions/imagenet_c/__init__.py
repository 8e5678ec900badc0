"""The common corruptions of Hendrycks and Dietterich (2019), as the package `imagecorruptions` computes them.

Published scores rest on that package's quirks, so they are kept, each with a remark.

`table` names the functions. They work on planes: float32 grey levels, ... x H x W. They are written once, over the
steps in `pixels`, `filters`, `resampling` and `edges`, which call a Numba kernel on a CPU and use tensors elsewhere.
Only `glass`, `pixelation` and `jpeg` have a second form of their own for a GPU.
"""
