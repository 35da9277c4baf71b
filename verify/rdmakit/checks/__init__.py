"""Pure functions: facts, probe results and an expectation in, findings out. No check does I/O."""
