"""Training a stylizer for `kind='voronoi'`."""
