"""What the two boosters share: inputs, bins, losses, dropout and the boosting loop."""
