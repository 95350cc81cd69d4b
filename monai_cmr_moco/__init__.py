"""Breath-hold motion correction of multiplanar cardiac cine MRI."""

__version__ = "0.1.0"
