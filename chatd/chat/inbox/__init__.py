"""What is for a name: how its hooks, its watcher and its senders learn of that."""
