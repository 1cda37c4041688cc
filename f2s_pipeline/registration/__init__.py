"""Head motion, and the way from a scan in its own space to the template."""
