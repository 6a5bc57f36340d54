"""Comparing captions with their references, by a model that marks both."""
