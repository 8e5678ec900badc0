"""Predictions as files: scoring those of another program, and saving a model's own."""
