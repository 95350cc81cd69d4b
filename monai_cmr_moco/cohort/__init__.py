"""Many studies, on one machine or a cluster."""
