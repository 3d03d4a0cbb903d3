EXTRA_DIST += packaging/abi packaging/check-release packaging/debian packaging/weir.spec

cmakedir = $(libdir)/cmake/weir
cmake_DATA = packaging/cmake/weir-config.cmake packaging/cmake/weir-config-version.cmake

abi = CC='$(CC)' LIBTOOL_VERSION=$(WEIR_LIBTOOL_VERSION) $(SHELL) $(srcdir)/packaging/abi/abi.sh

.PHONY: check-abi update-abi

check-abi: $(lib_LTLIBRARIES)
	$(AM_V_at)$(abi) check $(lib_LTLIBRARIES:.la=)

update-abi:
	$(AM_V_at)$(abi) update $(lib_LTLIBRARIES:.la=)
