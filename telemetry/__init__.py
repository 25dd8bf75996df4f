"""What a message is, and where it is kept."""
