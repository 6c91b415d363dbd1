"""The training commands. Each imports torch only once it runs."""
