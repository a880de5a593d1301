"""Pruning a trained model.

``prune`` has ``search`` find a path of ever smaller models, which ``template`` turns into circuits
and ``objective`` scores. ``rebuild`` puts one into a copy of the user's model.
"""
