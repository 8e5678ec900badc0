"""From a source and a kind to finished shards: the plan, the worker's pipeline and the scheduler."""
