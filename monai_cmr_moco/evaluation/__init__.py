"""How well planes agree: contour distance and statistical tests."""
