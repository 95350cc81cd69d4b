"""The parts of evaluate.json."""
