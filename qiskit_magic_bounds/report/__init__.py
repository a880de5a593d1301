"""The report: making it, printing it and storing it."""
