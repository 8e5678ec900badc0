"""Pictures and label maps: bytes to arrays and back, and their geometry."""
