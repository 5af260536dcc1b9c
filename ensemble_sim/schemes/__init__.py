"""The schemes, which say what weights the nodes send with.

Each is a settings class whose `plan` turns a `Briefing` into a `Plan`. `chips` has the shortest
ones, and `catalog` lists them all.
"""
