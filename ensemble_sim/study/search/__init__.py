"""Finding the least power, or the fewest slots, that reaches a target error."""
