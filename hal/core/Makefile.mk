pkginclude_HEADERS += \
	include/weir/backend.h include/weir/buffer.h include/weir/device.h include/weir/event.h \
	include/weir/kernel.h include/weir/pool.h include/weir/stream.h

libinternal_la_SOURCES += \
	hal/core/bounds.c \
	hal/core/bridge.c hal/core/bridge.h \
	hal/core/buffer.c hal/core/buffer.h \
	hal/core/cache.c hal/core/cache.h \
	hal/core/callback.c hal/core/callback.h \
	hal/core/capture.c hal/core/capture.h \
	hal/core/completion.c \
	hal/core/device.c hal/core/device.h \
	hal/core/drain.c \
	hal/core/event.c hal/core/event.h \
	hal/core/failure.c hal/core/failure.h \
	hal/core/fill.c \
	hal/core/heap.c hal/core/heap.h \
	hal/core/hold.c hal/core/hold.h \
	hal/core/job.c hal/core/job.h \
	hal/core/kernel.c hal/core/kernel.h \
	hal/core/launch.c \
	hal/core/name.c hal/core/name.h \
	hal/core/observer.c hal/core/observer.h \
	hal/core/open.c \
	hal/core/pool.c hal/core/pool.h \
	hal/core/process.c hal/core/process.h \
	hal/core/progress.c hal/core/progress.h \
	hal/core/quarantine.c hal/core/quarantine.h \
	hal/core/registration.c hal/core/registration.h \
	hal/core/registry.c hal/core/registry.h \
	hal/core/resource.c hal/core/resource.h \
	hal/core/stream.c hal/core/stream.h \
	hal/core/submit.c hal/core/submit.h \
	hal/core/substream.c \
	hal/core/synchronize.c hal/core/synchronize.h \
	hal/core/timer.c \
	hal/core/wait.c \
	hal/core/word.h \
	hal/core/wrap.c
