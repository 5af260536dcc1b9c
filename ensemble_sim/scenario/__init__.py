"""A study's settings, composed from the parts', and their TOML form."""
