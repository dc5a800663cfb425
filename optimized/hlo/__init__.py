"""The HLO analyses, fast."""
