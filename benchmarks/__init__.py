"""Measurements of speed and accuracy. Each module is a script."""
