"""Stand-ins for what the tests lack, such as a GPU, a cluster and large models."""
