"""The kind `shuffle`: Voronoi cells that show other parts of the image."""
