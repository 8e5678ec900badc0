"""What builds the built-in sample and styles, and the pictures in the manual."""
