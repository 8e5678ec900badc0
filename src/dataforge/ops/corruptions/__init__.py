"""Corruptions: `geirhos` is the first paper's suite, and `noise` and `filters` are what it is made of."""
