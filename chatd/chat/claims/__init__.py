"""Claims: advisory, atomic and expiring."""
