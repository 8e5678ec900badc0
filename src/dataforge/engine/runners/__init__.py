"""Where shards are made: in this process, or on Ray actors."""
