"""Bringing messages to a running coding client.

Each client has one keeper, a small process that listens to the server and holds the rules. The
hooks that the client runs only pass its events to the keeper, and print what it answers.
"""
