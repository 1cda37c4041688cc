"""Nipype interfaces and workflow builders for f2s."""

import os

# Nipype reports its use to a server unless these are set before it is imported.
os.environ.setdefault("NIPYPE_NO_ET", "1")
os.environ.setdefault("NO_ET", "1")
