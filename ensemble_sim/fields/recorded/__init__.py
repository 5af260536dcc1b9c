"""Fields that were measured: a file, or values in memory."""
