"""Recipes: their schema, and the one YAML reader."""
