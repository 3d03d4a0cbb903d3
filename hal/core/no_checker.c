/* The answer of a library that is built without hal/debug. */
#include "hal/core/observer.h"

weir_status wr_race_checker_attach(weir_device *device)
{
    return wr_fail(WEIR_UNSUPPORTED, "this build has no race checker for %s", device->name);
}
