"""What runs inside a connected client, to bring messages to its model."""
