"""The fitted left ventricle, its measures, and the paper's shape model."""
