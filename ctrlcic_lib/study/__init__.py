"""The annotation and rating study: its log, and what is read from it."""
