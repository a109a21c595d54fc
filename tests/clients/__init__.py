"""Real coding clients, driven by a scripted model. scripts/test-clients runs these."""
