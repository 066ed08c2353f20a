"""Where each state and each flow is in a result."""
