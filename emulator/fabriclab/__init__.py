"""Emulate and validate the routing control plane of AI data-centre fabrics.

The command line and its JSON are the public interface. Every module here is internal.
"""

__version__ = "0.1.0"

FORMAT_VERSION = 1
"""Of every JSON document that a command prints."""
