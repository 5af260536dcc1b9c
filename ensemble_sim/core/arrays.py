"""The annotation for a NumPy array of any shape and dtype. Docstrings state the shapes."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
