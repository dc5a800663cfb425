"""The shuffle mask predicates, fast."""
