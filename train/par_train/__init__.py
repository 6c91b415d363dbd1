"""Models, data sets, losses and training for par-edge."""
