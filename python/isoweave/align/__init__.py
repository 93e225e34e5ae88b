"""Alignment in tiers: annotated structures, then other copies of a molecule, then the whole genome."""
