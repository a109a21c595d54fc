"""How waits and listeners sleep, and how news reaches them."""
