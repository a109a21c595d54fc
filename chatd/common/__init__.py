"""Small things that the server's layers and the command line share."""
