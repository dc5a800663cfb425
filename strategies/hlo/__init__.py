"""Generates HLO modules that are valid by construction."""
