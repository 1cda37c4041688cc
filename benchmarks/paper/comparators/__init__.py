"""The three models that the paper compares itself with, and how they are fitted."""
