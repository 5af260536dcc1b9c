"""Training of the small network that `auto` uses to denoise a grid."""
