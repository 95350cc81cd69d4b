"""The parts of train.json."""
