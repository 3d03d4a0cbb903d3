include bindings/xla/Makefile.mk

# The package weir.jax.
python_jax = \
	bindings/python/weir/jax/__init__.py \
	bindings/python/weir/jax/_costs.py \
	bindings/python/weir/jax/_jaxprs.py \
	bindings/python/weir/jax/_lowering.py \
	bindings/python/weir/jax/_marking.py \
	bindings/python/weir/jax/_splitting.py
