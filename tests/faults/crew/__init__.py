"""A fixed cast whose every message, question and edit is known, so that each can be judged."""
