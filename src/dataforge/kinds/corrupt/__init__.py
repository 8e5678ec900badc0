"""The kind `corrupt`: common corruptions, each at several levels."""
