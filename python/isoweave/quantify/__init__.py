"""From molecules to counts."""
