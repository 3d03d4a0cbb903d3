jax_tests = tests/jax/abi.test tests/jax/handler.test

# They skip without JAX.
jax_scripts = tests/jax/compile.py tests/jax/fuse.py tests/jax/seeded.py

check_PROGRAMS += $(jax_tests)
TESTS += $(jax_tests) $(jax_scripts)
EXTRA_DIST += $(jax_scripts) tests/jax/common.py tools/bench/jax_loops.py

# Where XLA's header is; see abi.c.
XLA_INCLUDE = $(includedir)
tests_jax_abi_test_SOURCES = tests/jax/abi.c
tests_jax_abi_test_CPPFLAGS = $(AM_CPPFLAGS) -idirafter $(XLA_INCLUDE)
tests_jax_handler_test_SOURCES = tests/jax/handler.c $(xla_sources)
