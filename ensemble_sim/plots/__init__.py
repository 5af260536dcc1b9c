"""Tables in, figures out. The only user of matplotlib."""
