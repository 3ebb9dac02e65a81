"""Models that learn from the reward of their own response."""
