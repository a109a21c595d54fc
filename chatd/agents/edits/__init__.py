"""What a working tree has changed, and which of that is a session's own doing."""
