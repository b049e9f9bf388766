"""The bridge to statsmodels. Only this package touches its private attributes."""
