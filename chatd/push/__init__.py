"""Web Push: alerts for a browser that has no tab open."""
