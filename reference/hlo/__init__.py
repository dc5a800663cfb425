"""The HLO analyses, straight from their definitions."""
