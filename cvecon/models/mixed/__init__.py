"""Models of correlated rows: linear mixed models and estimating equations."""
