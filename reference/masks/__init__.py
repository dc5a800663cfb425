"""The shuffle mask predicates, straight from their definitions."""
