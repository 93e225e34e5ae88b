"""Short reads: mapped to the catalogue, and reduced to classes with a model of how they arise."""
