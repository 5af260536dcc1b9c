"""Over-the-air rounds: the nodes send at once, and the channel adds up their signals.

`rounds` sends the beacon and finds the senders. For each stage, `sync` then turns the channel into
two values: the `link`, which is what really happens to each node's signal, and the `belief`, which
is what the fusion center expects of that. `stage` sends a `burst` over the link, while `sending`
charges its energy, and `receiver` makes an observation from the samples and the belief.
"""
