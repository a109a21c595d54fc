"""Whose edits and claims meet."""
