"""Converters from the original files of public image sets to the layout that `par-train` reads."""
