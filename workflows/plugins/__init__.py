"""Nipype plugins that tell how each node ended, and go on with whatever does not depend on it."""
