"""The figures, with a module for each kind. The only user of matplotlib."""
