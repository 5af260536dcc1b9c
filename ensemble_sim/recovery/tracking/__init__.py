"""Following a field through time with no training. Start reading at `follow.py`."""
