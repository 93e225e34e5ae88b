"""From aligned reads to molecules."""
