"""The common corruptions of Hendrycks and Dietterich (2019), as the package `imagecorruptions` computes them."""
