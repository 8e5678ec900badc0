"""The kind `voronoi`: Voronoi cells, each in the style of a painting."""
