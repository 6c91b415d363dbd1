"""Fixtures, fakes and generators that several test modules use."""
