"""Models that predict X @ coef."""
