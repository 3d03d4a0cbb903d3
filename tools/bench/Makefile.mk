tools_weir_SOURCES += \
	tools/bench/batch.c \
	tools/bench/bench.c tools/bench/bench.h \
	tools/bench/blas.c tools/bench/blas.h \
	tools/bench/convert.c \
	tools/bench/cutensor.c \
	tools/bench/data.c tools/bench/data.h \
	tools/bench/decode.c \
	tools/bench/driver.c tools/bench/driver.h \
	tools/bench/enqueue.c \
	tools/bench/gemm.c \
	tools/bench/layout.c \
	tools/bench/loop.c \
	tools/bench/measure.c tools/bench/measure.h \
	tools/bench/own.c \
	tools/bench/pageable.c \
	tools/bench/permutation.h \
	tools/bench/plans.c tools/bench/plans.h \
	tools/bench/prepare.c \
	tools/bench/read.c \
	tools/bench/report.c tools/bench/report.h \
	tools/bench/swap.c tools/bench/swap.h

EXTRA_DIST += tools/bench/all.sh tools/bench/calls.py tools/bench/chart.py tools/bench/frameworks.py \
	tools/bench/package.py tools/bench/programs.py

# The demo's module, as the bytes of an array.
CLEANFILES += tools/bench/scattered_rows.inc
tools/bench/loop.$(OBJEXT): tools/bench/scattered_rows.inc
tools/bench/scattered_rows.inc: examples/scattered_rows.hlo
	$(AM_V_GEN)$(MKDIR_P) tools/bench && \
	od -An -v -tu1 $(srcdir)/examples/scattered_rows.hlo | sed 's/[0-9][0-9]*/&,/g' >$@.tmp && \
	mv $@.tmp $@
