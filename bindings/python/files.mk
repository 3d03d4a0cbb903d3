# The package weir.checkpoint, and the part of weir.torch that stands on it.
python_checkpoints = \
	bindings/python/weir/checkpoint/__init__.py \
	bindings/python/weir/checkpoint/_format.py \
	bindings/python/weir/checkpoint/_load.py \
	bindings/python/weir/checkpoint/_memory.py \
	bindings/python/weir/checkpoint/_open.py \
	bindings/python/weir/checkpoint/_replace.py \
	bindings/python/weir/checkpoint/_save.py \
	bindings/python/weir/checkpoint/_tensors.py \
	bindings/python/weir/torch/_stored.py
