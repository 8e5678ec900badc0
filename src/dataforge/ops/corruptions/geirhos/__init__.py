"""The corruptions of Geirhos et al. (2018), in colour, as the Voronoi style transfer paper uses them."""
