doc_tests = tests/docs/complete.sh tests/docs/kernels.sh tests/docs/manual.sh
check_PROGRAMS += tests/docs/pages.test
TESTS += tests/docs/pages.test $(doc_tests)
EXTRA_DIST += $(doc_tests) tests/docs/extract.awk
tests_docs_pages_test_SOURCES = tests/docs/pages.c

# The README's block stands for all, which are written together.
doc_blocks = tests/docs/README-1.inc
$(tests_docs_pages_test_OBJECTS): $(doc_blocks)
$(doc_blocks): $(nobase_dist_doc_DATA) tests/docs/extract.awk
	$(AM_V_GEN)$(MKDIR_P) tests/docs && rm -f tests/docs/*.inc && \
		$(AWK) -v folder=tests/docs -f $(srcdir)/tests/docs/extract.awk \
			$(srcdir)/README.md $(srcdir)/docs/*.md
CLEANFILES += tests/docs/*.inc tests/docs/*.cu

if WEIR_WITH_CUDA_KERNELS
AM_TESTS_ENVIRONMENT += WEIR_NVCC='$(NVCC) $(NVCCFLAGS) $(CUDA_ARCH_FLAGS)'; export WEIR_NVCC;
endif
