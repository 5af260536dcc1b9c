"""The types and protocols that the other parts share.

Start with `protocols` (what a scheme and a decoder offer) and `observation` (what passes between
the receiver and a decoder).
"""
