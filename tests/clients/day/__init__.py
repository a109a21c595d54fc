"""A working day in little: four real clients, disturbed for an hour. scripts/test-day runs it."""
