"""The magic measures of Bu et al."""
