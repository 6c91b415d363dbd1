"""The relation networks and the classification heads."""
