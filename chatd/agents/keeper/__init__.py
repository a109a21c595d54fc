"""Bringing messages to a running coding client.

Each client has one keeper, a small process that listens to the server and holds the rules. The
hooks that the client runs only pass its events to the keeper, and print what it answers. Start
with rules.py. What is true of one client alone is in its own file, in agents/clients/.

A keeper belongs to a terminal, the process that the user started, and follows whichever
conversation that shows. Most clients are woken by a hook that sleeps until the keeper gives it a
text. Codex and Qwen Code are woken by the keeper itself.

A keeper runs on through an upgrade, so its routes only ever gain fields. They are described beside
the server's code, in chat/sessions/joining.py, chat/sessions/reports.py and chat/inbox/mail.py.
"""
