"""What can be done with a finished set: summarize it, look at it, export it."""
