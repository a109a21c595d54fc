"""A working day in little: seven real sessions, disturbed for an hour. scripts/test-day runs it."""
