"""What people look at: plots, galleries and HTML."""
