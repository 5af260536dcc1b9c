"""Over-the-air rounds: the nodes send at once, and the channel adds up their signals.

In the order of a round: `rounds` sends the beacon and finds the senders, `transmit_gain` sets their
power, and `stage` plays a burst. There `sending` charges the energy, `burst` or `slotwise` adds up
the signals, and `receiver` turns the result into an observation.
"""
