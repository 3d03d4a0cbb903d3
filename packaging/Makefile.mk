EXTRA_DIST += packaging/abi packaging/check-release packaging/debian packaging/weir.spec

cmakedir = $(libdir)/cmake/weir
cmake_DATA = packaging/cmake/weir-config.cmake packaging/cmake/weir-config-version.cmake

# The loader finds a new library only through its cache. A staged install leaves that to the package.
install-exec-hook: $(archive_member)
	$(if $(archive_member),$(AR) rs '$(DESTDIR)$(libdir)/libweir.a' $(archive_member))
if WEIR_ON_LOADER_PATH
	-$(if $(DESTDIR),,PATH="$$PATH:/sbin" ldconfig '$(libdir)')
endif

# A plugin that links libweir.a must not export weir, or two plugins would call each other's copies.
# The archive has the shared library's objects, but a symbol is hidden if any object says so. So its
# error.o, which every call that can fail needs, gives way to one that says so of each export.
if WEIR_WITH_STATIC
archive_member = packaging/error.o
noinst_DATA += $(archive_member)
endif
export_lists = $(srcdir)/packaging/abi/libweir.map $(srcdir)/packaging/abi/libweir-pjrt.map
# The assembler keeps a weak symbol only if it is used, so it is, in a section that links leave out.
hide_symbol = .weak \1; .hidden \1; .pushsection .hidden, \\"e\\"; .quad \1; .popsection
packaging/error.o: hal/base/error.lo $(export_lists)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
		sed -n 's/^ *\(weir_.*\);/__asm__("$(hide_symbol)");/p' $(export_lists) | \
		$(COMPILE) -fPIC $(WEIR_NO_LTO) -include hal/base/error.c -x c -c - -o $@
CLEANFILES += packaging/error.o

# For distributions, which do not use pip.
pythondir = $$('$(PYTHON)' -c 'import sysconfig; print(sysconfig.get_path("platlib"))')
.PHONY: install-python
install-python: python
	$(MKDIR_P) "$(DESTDIR)$(pythondir)"
	cp -R $(python_package) "$(DESTDIR)$(pythondir)"
	PYTHONPATH=$(srcdir)/bindings/python/backend '$(PYTHON)' -Bc \
		'import sys, weir_build; weir_build.prepare_metadata_for_build_wheel(sys.argv[1])' \
		"$(DESTDIR)$(pythondir)"

abi = CC='$(CC)' LIBTOOL_VERSION=$(WEIR_LIBTOOL_VERSION) $(SHELL) $(srcdir)/packaging/abi/abi.sh

.PHONY: check-abi update-abi

check-abi: $(lib_LTLIBRARIES)
	$(AM_V_at)$(abi) check $(lib_LTLIBRARIES:.la=)

update-abi:
	$(AM_V_at)$(abi) update $(lib_LTLIBRARIES:.la=)
