"""Generates shuffle masks that are valid by construction."""
