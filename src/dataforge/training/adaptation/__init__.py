"""Unsupervised domain adaptation. A method is a choice of parts: see `methods.py`."""
