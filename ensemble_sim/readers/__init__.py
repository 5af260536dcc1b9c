"""Readers of files and arrays. Each gives a `Recording`, which `finish` makes a `Field`."""
