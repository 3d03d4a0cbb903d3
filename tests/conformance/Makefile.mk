# The conformance suite is those of our tests that need only the public interface, linked again to
# libweir, and installed.
conformancedir = $(pkglibexecdir)/conformance
conformance_PROGRAMS = \
	tests/conformance/batches \
	tests/conformance/kernels \
	tests/conformance/memory \
	tests/conformance/pages \
	tests/conformance/races \
	tests/conformance/raw \
	tests/conformance/streams \
	tests/conformance/views

# The parts keep their names under --program-prefix. Automake must not see its own targets here.
install_conformance = install-conformancePROGRAMS uninstall-conformancePROGRAMS
$(install_conformance): transform = s,x,x,

noinst_LTLIBRARIES += tests/conformance/libpublic.la
tests_conformance_libpublic_la_SOURCES = \
	tests/conformance/public.c \
	tests/copy/world.c \
	tests/support/devices.c \
	tests/support/tap.c
conformance_libraries = tests/conformance/libpublic.la libweir.la -lm

tests_conformance_batches_SOURCES = tests/copy/batches.c
tests_conformance_batches_LDADD = $(conformance_libraries)
tests_conformance_kernels_SOURCES = tests/core/kernels.c
tests_conformance_kernels_LDADD = $(conformance_libraries)
tests_conformance_memory_SOURCES = tests/core/memory.c
tests_conformance_memory_LDADD = $(conformance_libraries)
tests_conformance_pages_SOURCES = tests/copy/pages.c
tests_conformance_pages_LDADD = $(conformance_libraries)
tests_conformance_races_SOURCES = tests/debug/races.c
tests_conformance_races_LDADD = $(conformance_libraries)
tests_conformance_raw_SOURCES = tests/copy/raw.c
tests_conformance_raw_LDADD = $(conformance_libraries)
tests_conformance_streams_SOURCES = tests/core/streams.c
tests_conformance_streams_LDADD = $(conformance_libraries)
tests_conformance_views_SOURCES = tests/copy/views.c
tests_conformance_views_LDADD = $(conformance_libraries)

bin_SCRIPTS = tests/conformance/weir-conformance
dist_man1_MANS += tests/conformance/weir-conformance.1
EXTRA_DIST += tests/conformance/weir-conformance.in
CLEANFILES += tests/conformance/weir-conformance

tests/conformance/weir-conformance: tests/conformance/weir-conformance.in Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && sed 's|@folder[@]|$(conformancedir)|' \
		$(srcdir)/tests/conformance/weir-conformance.in >$@.new && chmod +x $@.new && mv $@.new $@
