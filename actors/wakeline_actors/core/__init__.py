"""The pure core of a session: its state, the fold and `decide`. No Trio, no I/O and no clock."""
