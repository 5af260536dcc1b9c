"""The tables, intervals and figures that are made from stored trials."""
