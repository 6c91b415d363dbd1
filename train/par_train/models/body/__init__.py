"""Body models, and the networks that estimate their parameters."""
