"""Real servers: how each starts, and a client for it."""
