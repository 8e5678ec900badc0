"""The plain statement of each method, which the fast code is held to."""
