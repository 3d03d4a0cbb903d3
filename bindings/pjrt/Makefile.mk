pkginclude_HEADERS += include/weir/pjrt.h
pkgconfig_DATA += bindings/pjrt/weir-pjrt.pc

# The tests link these objects too, so that they run in a static build and on their own backends.
noinst_LTLIBRARIES += \
	bindings/pjrt/libcommon.la bindings/pjrt/libconsumer.la bindings/pjrt/libplugin.la
bindings_pjrt_libcommon_la_SOURCES = \
	bindings/pjrt/abi.h \
	bindings/pjrt/common.c bindings/pjrt/common.h
bindings_pjrt_libconsumer_la_SOURCES = bindings/pjrt/consumer.c
bindings_pjrt_libplugin_la_SOURCES = \
	bindings/pjrt/api.c \
	bindings/pjrt/buffer.c bindings/pjrt/buffer.h \
	bindings/pjrt/client.c \
	bindings/pjrt/device.c bindings/pjrt/device.h \
	bindings/pjrt/error.c \
	bindings/pjrt/event.c bindings/pjrt/event.h \
	bindings/pjrt/layout.c bindings/pjrt/layout.h \
	bindings/pjrt/loan.c bindings/pjrt/loan.h \
	bindings/pjrt/packed.c bindings/pjrt/packed.h \
	bindings/pjrt/plugin.h \
	bindings/pjrt/transfer.c \
	bindings/pjrt/view.c

lib_LTLIBRARIES += libweir-pjrt.la
libweir_pjrt_la_SOURCES =
libweir_pjrt_la_LIBADD = bindings/pjrt/libconsumer.la bindings/pjrt/libcommon.la libweir.la
libweir_pjrt_la_LDFLAGS = $(versioned_library)
EXTRA_libweir_pjrt_la_DEPENDENCIES = packaging/abi/libweir-pjrt.map

# Libtool relinks the plugin as it installs it, against the libweir that must be there by then.
# The rule that says so hides its target in a variable, or Automake would drop its own.
if !STATIC_ONLY
pjrtplugindir = $(pkglibdir)
pjrtplugin_LTLIBRARIES = pjrt_plugin_weir.la
pjrt_plugin_weir_la_SOURCES =
pjrt_plugin_weir_la_LIBADD = bindings/pjrt/libplugin.la bindings/pjrt/libcommon.la libweir.la
pjrt_plugin_weir_la_LDFLAGS = -module -shared -avoid-version -no-undefined
install_pjrt_plugin = install-pjrtpluginLTLIBRARIES
$(install_pjrt_plugin): install-libLTLIBRARIES
endif
