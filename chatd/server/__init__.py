"""The life of the server process: starting, its chores, and stopping."""
