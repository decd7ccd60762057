"""Data-set layouts, patches, noise simulation and phantoms."""
