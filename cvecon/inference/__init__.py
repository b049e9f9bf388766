"""Statistics of loss columns. Nothing here knows a model."""
