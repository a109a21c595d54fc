"""Who is in the chat: joining, how far each has come, and the states."""
