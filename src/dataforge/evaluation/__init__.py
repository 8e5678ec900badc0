"""Scoring models on shards: mIoU, shape bias, robustness and attacks, and the report."""
