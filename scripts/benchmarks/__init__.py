"""Speed and memory, each beside a baseline."""
