bin_PROGRAMS += tools/weir
tools_weir_SOURCES = \
	tools/arguments.c \
	tools/arrays.c tools/arrays.h \
	tools/clash.c tools/clash.h \
	tools/command.h \
	tools/compile.c \
	tools/explain.c \
	tools/info.c \
	tools/input.c tools/input.h \
	tools/main.c \
	tools/messages.c \
	tools/npy.c tools/npy.h \
	tools/output.c tools/output.h \
	tools/program.c tools/program.h \
	tools/progress.c tools/progress.h \
	tools/results.c tools/results.h \
	tools/run.c \
	tools/streams.c
tools_weir_LDADD = libweir.la -lm

# A binder library calls weir without linking it, so a static command must offer all of weir.
if STATIC_ONLY
tools_weir_LDFLAGS = -export-dynamic -Wl,--whole-archive,.libs/libweir.a,--no-whole-archive
endif

dist_man1_MANS = tools/weir.1
