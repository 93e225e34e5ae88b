"""Splicing within and between cells, and across tissue."""
