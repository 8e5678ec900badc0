"""Loading and running the networks that are scored. Only this part of an evaluation needs PyTorch."""
