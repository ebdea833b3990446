"""Results and checkpoints, kept under a key of everything that decides them."""
