# The tests of weir.checkpoint.
