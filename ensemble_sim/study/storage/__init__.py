"""The output folder, and the store that a run resumes from."""
