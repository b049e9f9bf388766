"""Whatever runs models and draws inferences from them: one run, and runs made again."""
