"""Connecting coding clients: one file for what is particular to each, and the edits it needs."""
