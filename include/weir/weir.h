/** weir - move tensors and order work on CUDA, HIP and the CPU
 *
 * This header gathers the stable interface of libweir. Each part is a header, <weir/NAME.h>, and a
 * page of the manual, weir_NAME(3). A program can use any row without those below it.
 *
 *     memory and order   status device buffer stream event pool kernel
 *     arrays             view copy file prefetch dlpack
 *     races and traces   debug
 *     plans              index call plan builder executable wire
 *     XLA's programs     hlo lower
 *
 * <weir/pjrt.h> is a library of its own, and <weir/backend.h> is experimental. These rules hold in
 * every header, unless a comment says otherwise.
 *
 * Threads. A call works from any thread, and leaves that thread's current context or device as it
 * was. It does not wait for queued work, except for room in a stream's queue that is full. One that
 * "may block" can take as long as the driver likes.
 *
 * Failure. A call that returns a weir_status leaves its outputs untouched if it fails, and refuses
 * NULL where it needs a pointer. Any other call must be given a valid handle. The library never
 * prints, exits or aborts.
 *
 * Ownership. A call borrows its arguments, so structs, arrays and strings are free to reuse on
 * return. A handle given through an `out_` argument is one reference, which the caller releases.
 * Retaining or releasing NULL does nothing. A handle that has a release but no retain has one
 * owner, and one thread at a time may use it.
 *
 * Growth. A struct that begins with `struct_size` can gain fields at its end: whoever allocates one
 * sets that field to its sizeof. Every other struct is fixed for good. Zero in a field means its
 * default, and NULL for a struct of options means all defaults. A field or a flag that the library
 * does not know is WEIR_UNSUPPORTED, and is never ignored. An enum takes 32 bits and can gain
 * values, so expect some that you do not know.
 *
 * Guide: streams.md. Examples: demo.c.
 */
#ifndef WEIR_WEIR_H
#define WEIR_WEIR_H

#include <weir/buffer.h>
#include <weir/builder.h>
#include <weir/call.h>
#include <weir/copy.h>
#include <weir/debug.h>
#include <weir/device.h>
#include <weir/dlpack.h>
#include <weir/event.h>
#include <weir/executable.h>
#include <weir/file.h>
#include <weir/hlo.h>
#include <weir/index.h>
#include <weir/ipc.h>
#include <weir/kernel.h>
#include <weir/link.h>
#include <weir/lower.h>
#include <weir/plan.h>
#include <weir/pool.h>
#include <weir/prefetch.h>
#include <weir/status.h>
#include <weir/stream.h>
#include <weir/view.h>
#include <weir/wire.h>

#endif
