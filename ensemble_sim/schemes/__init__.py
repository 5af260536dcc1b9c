"""What the nodes send."""
