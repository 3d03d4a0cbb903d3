libinternal_la_SOURCES += \
	hal/plan/fuse/cells.c hal/plan/fuse/cells.h \
	hal/plan/fuse/choice.c hal/plan/fuse/choice.h \
	hal/plan/fuse/dead.c \
	hal/plan/fuse/emit.c \
	hal/plan/fuse/flow.c \
	hal/plan/fuse/forward.c \
	hal/plan/fuse/fuse.c hal/plan/fuse/fuse.h \
	hal/plan/fuse/listing.c hal/plan/fuse/listing.h \
	hal/plan/fuse/loops.c \
	hal/plan/fuse/mapping.c hal/plan/fuse/mapping.h \
	hal/plan/fuse/merge.c \
	hal/plan/fuse/narrow.c \
	hal/plan/fuse/nest.c hal/plan/fuse/nest.h \
	hal/plan/fuse/statement.c hal/plan/fuse/statement.h \
	hal/plan/fuse/trim.c \
	hal/plan/fuse/waves.c
