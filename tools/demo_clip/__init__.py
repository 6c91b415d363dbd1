"""Renders the clip that `par-run demo` plays."""
