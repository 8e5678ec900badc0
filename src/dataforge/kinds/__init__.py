"""The generators. Each has a file of settings, and a transform that joins its draw and its render.

A kind knows nothing of Ray or of tars. `base` says what a kind is, and `registry` which ones there are.
"""
