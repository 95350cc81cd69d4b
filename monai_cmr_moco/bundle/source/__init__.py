"""The one source of every bundle's configs, metadata and card."""
