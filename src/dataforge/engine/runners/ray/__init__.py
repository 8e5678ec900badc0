"""Shards on Ray actors. The only part of dataforge that imports Ray."""
