"""Theorems, from facts about a model to a bound."""
