"""The shard format: where a set is stored, how it is written, and how it is read."""
