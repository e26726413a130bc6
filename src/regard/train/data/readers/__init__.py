"""One file for each form that a corpus comes in. Each yields `Pair`s, in flat memory."""
