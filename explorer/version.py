"""The version, in a module of its own so that nothing inside the package has to import its root."""

__version__ = "0.2.0"
