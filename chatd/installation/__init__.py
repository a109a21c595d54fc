"""chatd as one user has it installed: its releases, its service, and their removal."""
