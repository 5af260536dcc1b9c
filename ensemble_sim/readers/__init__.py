"""Readers of files and arrays.

`sources` picks a reader (`tables`, `netcdf` or `arrays`), which gives a `Recording`: the readings
as they were found. The same steps follow for every format. `join` makes one recording of several,
`fills` marks the gaps, `arrange` puts each reading at its snapshot and node, and `finish` makes
the `Field`.
"""
