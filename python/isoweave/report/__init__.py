"""The report of a run, and figures of splicing."""
