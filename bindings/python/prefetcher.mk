# The packages weir.torch and weir.transformers.
python_offloaders = \
	bindings/python/weir/torch/__init__.py \
	bindings/python/weir/torch/_device.py \
	bindings/python/weir/torch/_link.py \
	bindings/python/weir/torch/_offload.py \
	bindings/python/weir/torch/_operators.py \
	bindings/python/weir/torch/_spans.py \
	bindings/python/weir/torch/_tensor.py \
	bindings/python/weir/transformers/__init__.py \
	bindings/python/weir/transformers/_cache.py \
	bindings/python/weir/transformers/_store.py
