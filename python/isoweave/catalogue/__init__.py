"""From the molecules of all samples to one catalogue of isoforms and fusions."""
