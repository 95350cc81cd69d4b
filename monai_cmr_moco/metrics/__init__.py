"""How well planes agree: contour distance, the shape model, and statistical tests."""
