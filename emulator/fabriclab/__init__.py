"""Emulate and validate the routing control plane of AI data-centre fabrics.

The public interface is the command line, its JSON, `fabriclab.api` and the pytest fixture. The rest is internal.
"""

__version__ = "0.1.0"

FORMAT_VERSION = 1
"""Of every JSON document that a command prints."""
