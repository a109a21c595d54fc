"""Who is in the chat: names, joining, and liveness.

A server cannot tell a session that has ended from one that has yet to reconnect, but its machine
can. So a session that joins sends the list of those that are running there. An outage then frees
no name, and a reboot frees them all at once.
"""
