"""What is for a name: how its hooks, its watcher and its senders learn of that.

A name has one row in `known_names`, whoever follows it. Its `inbox` is a set of ranges of numbers,
the last of which has no end, and the inbox is the messages in them that are for the name. So a
message for everyone writes nothing for each name. `read_through` is how far it has read the whole
chat, and `handed` holds what a wait has returned and nobody has confirmed.

A question has a row in `questions` for each addressee. A keeper reports its turn as going on until
it has reminded its model of one, so an ask needs no rule of its own to wait for that.
"""
