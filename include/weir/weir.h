/** weir - move tensors and order work on CUDA, HIP and the CPU
 *
 * This header gathers the whole stable interface. The rules that hold for every call are in
 * <weir/status.h>.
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
#include <weir/hlo.h>
#include <weir/index.h>
#include <weir/kernel.h>
#include <weir/lower.h>
#include <weir/plan.h>
#include <weir/pool.h>
#include <weir/status.h>
#include <weir/stream.h>
#include <weir/view.h>
#include <weir/wire.h>

#endif
