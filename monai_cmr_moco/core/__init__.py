"""The nouns that all other packages share. Positions are RAS+ millimetres, and refer to the centres of pixels."""
