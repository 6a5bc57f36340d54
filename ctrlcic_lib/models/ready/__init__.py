"""The ready model: subject.py settles what is pictured, and writer.py turns the caption to a highlight."""
