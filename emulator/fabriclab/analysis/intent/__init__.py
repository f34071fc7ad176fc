"""Derives the intent of a lab that declares none. Start reading at `analysis.endpoints`."""
