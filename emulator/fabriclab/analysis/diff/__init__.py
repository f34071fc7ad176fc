"""Comparing what two labs do."""
