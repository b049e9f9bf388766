"""What is scored, and how: predictions, losses and targets."""
