"""The science of f2s: arrays in, arrays out, with readers, writers and packaged data."""

__version__ = "0.2.0"
