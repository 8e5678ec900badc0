"""Datasets as users have them, read into records for the workers and written back by `export`."""
