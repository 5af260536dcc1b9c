"""Finding the least power, the fewest slots or the cheapest design that reaches a target error."""
