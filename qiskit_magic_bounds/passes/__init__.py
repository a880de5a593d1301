"""Transpiler passes and the stage plugin."""
