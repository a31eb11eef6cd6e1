"""Fetching NYU Depth V2, and preparing its raw dumps."""
