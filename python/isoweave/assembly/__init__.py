"""The isoforms that are present in each condition, from a splice graph and a Gibbs sampler."""
