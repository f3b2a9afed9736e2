"""What outlives a process: documents, calibrations, usage, saved states and feature files."""
