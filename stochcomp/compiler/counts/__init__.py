"""What a program counts: states and flows over their own dimensions, and how they begin."""
