"""From a log to its causes: stream -> scan -> reasoning -> render. What is known stands in catalog.json."""
