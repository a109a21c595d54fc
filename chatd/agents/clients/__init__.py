"""One file for each coding client, and what they share.

A new client is a file here, with its plug-in if it needs one, and its name in `client.NAMES`. Its
class in tests/clients/programs.py puts it through the tests of every client.
"""
