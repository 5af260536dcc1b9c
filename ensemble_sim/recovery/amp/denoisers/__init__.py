"""The priors of message passing, each as a function that removes white noise from a field.

A denoiser takes a float32 vector with one noisy value for each node, and the noise variance. It
returns the estimate and its divergence: the derivative of each output by its own input, averaged
over the nodes. The divergence is 1 if nothing is removed and 0 if everything is. Message passing
needs it for the Onsager correction (Metzler, Maleki and Baraniuk, "From denoising to compressed
sensing", 2016).

`recovery.amp.priors` says which denoisers are tried on which layout of nodes.
"""
