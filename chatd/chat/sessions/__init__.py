"""Who is in the chat: names, joining, and liveness."""
