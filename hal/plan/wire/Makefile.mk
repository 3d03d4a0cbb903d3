pkginclude_HEADERS += include/weir/wire.h
dist_pkgdata_DATA = hal/plan/wire/weir.proto

libinternal_la_SOURCES += \
	hal/plan/wire/crc32.c \
	hal/plan/wire/crc32.h \
	hal/plan/wire/protobuf.h \
	hal/plan/wire/protobuf_decode.c \
	hal/plan/wire/protobuf_encode.c \
	hal/plan/wire/read_plan.c \
	hal/plan/wire/read_thunks.c \
	hal/plan/wire/read_xla.c \
	hal/plan/wire/reader.h \
	hal/plan/wire/saved_plan.c \
	hal/plan/wire/schema.c \
	hal/plan/wire/schema.h \
	hal/plan/wire/write_plan.c \
	hal/plan/wire/write_thunks.c \
	hal/plan/wire/write_xla.c \
	hal/plan/wire/writer.h \
	hal/plan/wire/xla_protos.c
