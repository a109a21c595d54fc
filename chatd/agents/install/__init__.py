"""Editing a coding client's settings, and taking the edits back."""
