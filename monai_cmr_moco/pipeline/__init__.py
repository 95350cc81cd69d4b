"""One study, from reading to writing."""
