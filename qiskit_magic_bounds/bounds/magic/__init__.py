"""The bounds of Bu et al., from the magic measures."""
