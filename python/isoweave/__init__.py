"""From raw long RNA reads to gene and isoform counts per cell."""

__version__ = "0.1.0"
