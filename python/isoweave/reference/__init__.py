"""The genome and its annotation, as memory-mapped arrays."""
