"""One module for each command. Each imports its work on demand, so that ``--help`` stays quick."""
