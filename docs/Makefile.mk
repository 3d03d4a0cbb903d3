# They keep their folders, so that their links still lead somewhere.
nobase_dist_doc_DATA += \
	CHANGELOG.md \
	README.md \
	docs/architecture.md \
	docs/backends.md \
	docs/checkpoints.md \
	docs/contributing.md \
	docs/conversion.md \
	docs/copies.md \
	docs/debugging.md \
	docs/dlpack.md \
	docs/formats.md \
	docs/gpus.md \
	docs/hlo.md \
	docs/jax.md \
	docs/kernels.md \
	docs/links.md \
	docs/pjrt.md \
	docs/performance.md \
	docs/plans.md \
	docs/names.md \
	docs/offloading.md \
	docs/packaging.md \
	docs/python.md \
	docs/speed.svg \
	docs/streams.md \
	docs/trace.svg
EXTRA_DIST += docs/draw_trace.py

# Section 3 of the manual is made from the comments in the public headers.
EXTRA_DIST += docs/manpage.awk
noinst_DATA = docs/man3/weir.3
section3dir = $(mandir)/man3

docs/man3/weir.3: $(pkginclude_HEADERS) docs/manpage.awk Makefile
	$(AM_V_GEN)rm -rf docs/man3 && $(MKDIR_P) docs/man3 && \
		$(AWK) -v version=$(PACKAGE_VERSION) -v docdir='$(docdir)' -v folder=docs/man3 \
			-f $(srcdir)/docs/manpage.awk $(srcdir)/include/weir/*.h

install-data-local: docs/man3/weir.3
	$(MKDIR_P) '$(DESTDIR)$(section3dir)'
	$(INSTALL_DATA) docs/man3/*.3 '$(DESTDIR)$(section3dir)'

uninstall-local: docs/man3/weir.3
	cd docs/man3 && for page in *.3; do rm -f "$(DESTDIR)$(section3dir)/$$page"; done

CLEANFILES += docs/man3/*.3
