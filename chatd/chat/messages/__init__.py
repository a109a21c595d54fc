"""Sending, reading, searching and expiring messages."""
