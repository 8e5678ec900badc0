"""One training loop, and what runs in it: supervised training, adaptation, and stylizer training."""
