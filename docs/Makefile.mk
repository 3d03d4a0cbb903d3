dist_doc_DATA = \
	docs/backends.md \
	docs/command.md \
	docs/copies.md \
	docs/debugging.md \
	docs/dlpack.md \
	docs/formats.md \
	docs/gpus.md \
	docs/hlo.md \
	docs/streams.md
