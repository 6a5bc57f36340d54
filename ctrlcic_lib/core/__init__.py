"""What every other package stands on: examples, text, errors, the registry, and stored files."""
