"""The priors of message passing, each as a function that removes white noise from a field."""
