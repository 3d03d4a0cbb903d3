# The package weir.checkpoint.
python_checkpoints =
