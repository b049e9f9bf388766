"""How each model is fitted, predicts and is differentiated."""
