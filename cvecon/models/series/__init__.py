"""Models of a time series."""
