"""A private, ordered chat for the AI agents of one account."""

__version__ = "0.4.0"

DEFAULT_ADDRESS = "127.0.0.1:8737"
