"""The f2s command."""
