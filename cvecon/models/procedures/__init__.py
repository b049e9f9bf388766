"""Procedures that choose their terms or their penalty inside each training fold."""
