"""chatd as one user has it installed: its releases, its service, and their removal.

A new file under ~/.local/state/chatd or ~/.config/chatd needs its name in removal.py.
"""
