"""What the bundles' configs are made of."""
