"""Sample sheets, settings, and the local runner."""
