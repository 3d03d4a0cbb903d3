/* The CRC-32 of zlib, gzip and PNG. */
#ifndef WEIR_PLAN_WIRE_CRC32_H
#define WEIR_PLAN_WIRE_CRC32_H

#include <stddef.h>
#include <stdint.h>

uint32_t wr_crc32(const void *bytes, size_t size);

#endif
