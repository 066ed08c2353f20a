"""Events averted, tables for a report, and sensitivity."""
