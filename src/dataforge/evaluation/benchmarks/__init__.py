"""The scores, one to a file. A new one subclasses `base.Benchmark`, and is listed in `registry`."""
