"""Decoders: from an observation to an estimate of the field."""
