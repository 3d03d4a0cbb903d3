# The host's side of the kernels needs no toolkit, so it is always built, and tested.
libinternal_la_SOURCES += \
	backends/gpu/kernels/arguments.h \
	backends/gpu/kernels/box.c backends/gpu/kernels/box.h \
	backends/gpu/kernels/convert.c backends/gpu/kernels/convert.h \
	backends/gpu/kernels/convert_arguments.h \
	backends/gpu/kernels/elements.c backends/gpu/kernels/elements.h \
	backends/gpu/kernels/general.c backends/gpu/kernels/general.h \
	backends/gpu/kernels/launch.c backends/gpu/kernels/launch.h \
	backends/gpu/kernels/launcher.c backends/gpu/kernels/launcher.h \
	backends/gpu/kernels/layout.c backends/gpu/kernels/layout.h \
	backends/gpu/kernels/bus.c backends/gpu/kernels/bus.h \
	backends/gpu/kernels/patches.c backends/gpu/kernels/patches.h \
	backends/gpu/kernels/plane_arguments.h \
	backends/gpu/kernels/planes.c backends/gpu/kernels/planes.h \
	backends/gpu/kernels/rows.c backends/gpu/kernels/rows.h \
	backends/gpu/kernels/tiles.c backends/gpu/kernels/tiles.h \
	backends/gpu/kernels/transpose.c backends/gpu/kernels/transpose.h \
	backends/gpu/kernels/tuning.h

EXTRA_DIST += \
	backends/gpu/kernels/cells.cuh \
	backends/gpu/kernels/common.cuh \
	backends/gpu/kernels/convert.cuh \
	backends/gpu/kernels/convert_cells.cuh \
	backends/gpu/kernels/convert_native.cuh \
	backends/gpu/kernels/convert_patches.cuh \
	backends/gpu/kernels/elements.cuh \
	backends/gpu/kernels/general.cuh \
	backends/gpu/kernels/items.cuh \
	backends/gpu/kernels/kernels.cu \
	backends/gpu/kernels/bus.cuh \
	backends/gpu/kernels/patches.cuh \
	backends/gpu/kernels/planes.cuh \
	backends/gpu/kernels/portable.cuh \
	backends/gpu/kernels/rows.cuh \
	backends/gpu/kernels/tile_load.cuh \
	backends/gpu/kernels/tile_store.cuh \
	backends/gpu/kernels/tiles.cuh \
	backends/gpu/kernels/transpose.cuh \
	backends/gpu/kernels/walk.cuh \
	backends/gpu/kernels/words.cuh
