"""The trunk, the feature pyramid and the detection head."""
