"""Rendered rooms with exact depth."""
