"""Training the neural models, from arrays alone."""
