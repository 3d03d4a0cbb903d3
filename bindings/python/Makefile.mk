# `make python` puts the package together in bindings/python/site, for the tests and for pip. It is
# not installed: pip does that, through backend/weir_build.py.

include bindings/xla/Makefile.mk

python_package = bindings/python/site/weir
python_files = \
	bindings/python/weir/__init__.py \
	bindings/python/weir/_dtypes.py \
	bindings/python/weir/_errors.py \
	bindings/python/weir/_frameworks.py \
	bindings/python/weir/_jax.py \
	bindings/python/weir/_ipc.py \
	bindings/python/weir/_owners.py \
	bindings/python/weir/_pytorch.py \
	bindings/python/weir/_weir.pyi \
	bindings/python/weir/py.typed \
	bindings/python/weir/checkpoint/__init__.py \
	bindings/python/weir/checkpoint/_format.py \
	bindings/python/weir/checkpoint/_load.py \
	bindings/python/weir/checkpoint/_memory.py \
	bindings/python/weir/checkpoint/_open.py \
	bindings/python/weir/checkpoint/_replace.py \
	bindings/python/weir/checkpoint/_save.py \
	bindings/python/weir/checkpoint/_tensors.py \
	bindings/python/weir/jax/__init__.py \
	bindings/python/weir/jax/_costs.py \
	bindings/python/weir/jax/_guard.py \
	bindings/python/weir/jax/_jaxprs.py \
	bindings/python/weir/jax/_lowering.py \
	bindings/python/weir/jax/_marking.py \
	bindings/python/weir/jax/_splitting.py \
	bindings/python/weir/torch/__init__.py \
	bindings/python/weir/torch/_device.py \
	bindings/python/weir/torch/_link.py \
	bindings/python/weir/torch/_offload.py \
	bindings/python/weir/torch/_operators.py \
	bindings/python/weir/torch/_spans.py \
	bindings/python/weir/torch/_stored.py \
	bindings/python/weir/torch/_tensor.py \
	bindings/python/weir/transformers/__init__.py \
	bindings/python/weir/transformers/_cache.py \
	bindings/python/weir/transformers/_store.py

EXTRA_DIST += $(python_files) bindings/python/backend/weir_build.py pyproject.toml

if WEIR_WITH_PYTHON
check_PROGRAMS += bindings/python/_weir.abi3.so
check_DATA += bindings/python/site/stamp
endif

bindings_python__weir_abi3_so_SOURCES = \
	bindings/python/binder.c bindings/python/binder.h \
	bindings/python/borrow.c bindings/python/borrow.h \
	bindings/python/call.c bindings/python/call.h \
	bindings/python/casting.c bindings/python/casting.h \
	bindings/python/convert.c bindings/python/convert.h \
	bindings/python/copy.c \
	bindings/python/copy_pages.c \
	bindings/python/device.c \
	bindings/python/dlpack.h \
	bindings/python/event.c \
	bindings/python/executable.c bindings/python/executable.h \
	bindings/python/export.c \
	bindings/python/file.c \
	bindings/python/fill.c \
	bindings/python/grid.c bindings/python/grid.h \
	bindings/python/import.c \
	bindings/python/integers.c bindings/python/integers.h \
	bindings/python/interpreter.c bindings/python/interpreter.h \
	bindings/python/ipc.c \
	bindings/python/link.c bindings/python/link.h \
	bindings/python/memory.c \
	bindings/python/module.c \
	bindings/python/native.c \
	bindings/python/objects.h \
	bindings/python/operation.c bindings/python/operation.h \
	bindings/python/pages.c bindings/python/pages.h \
	bindings/python/prefetcher.c \
	bindings/python/producer.c bindings/python/producer.h \
	bindings/python/proxy.c bindings/python/proxy.h \
	bindings/python/pytorch.c bindings/python/pytorch.h \
	bindings/python/recent.c bindings/python/recent.h \
	bindings/python/run.c \
	bindings/python/stream.c \
	bindings/python/tensor.c \
	bindings/python/trace.c \
	bindings/python/use.c \
	bindings/python/view.c \
	bindings/python/wait.c bindings/python/wait.h \
	bindings/python/xla.c bindings/python/xla.h \
	$(xla_sources)

# Python's tables of slots keep functions as void pointers, which ISO C does not provide for.
bindings_python__weir_abi3_so_CFLAGS = $(AM_CFLAGS) $(PYTHON_CPPFLAGS) -fPIC -Wno-pedantic

# weir is linked in and hidden, so that it cannot clash with another copy in the process.
bindings_python__weir_abi3_so_LINK = $(link_module) -Wl,--exclude-libs,ALL
bindings_python__weir_abi3_so_LDADD = .libs/libinternal.a -lm
bindings_python__weir_abi3_so_DEPENDENCIES = libinternal.la

bindings/python/site/stamp: bindings/python/_weir.abi3.so $(python_files)
	$(AM_V_GEN)rm -rf $(python_package) && $(MKDIR_P) $(python_package) && \
	cp bindings/python/_weir.abi3.so $(python_package) && \
	for file in $(python_files); do \
		copy=$(python_package)/$${file#bindings/python/weir/}; \
		$(MKDIR_P) "$${copy%/*}" && cp "$(srcdir)/$$file" "$$copy" || exit; \
	done && \
	touch $@

clean-local:
	rm -rf bindings/python/site

.PHONY: python
python: bindings/python/site/stamp
