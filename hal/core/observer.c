#include "hal/core/observer.h"

void wr_device_observe(weir_device *device, wr_observer *observer)
{
    observer->next = device->observers;
    wr_happens_before(observer);
    while (!atomic_compare_exchange_weak(&device->observers, &observer->next, observer)) {
    }
}

void wr_notify(const weir_device *device, const wr_notice *notice)
{
    for (wr_observer *observer = device->observers; observer; observer = observer->next) {
        wr_happens_after(observer);
        observer->notify(observer, notice);
    }
}

weir_status wr_observers_report(const weir_device *device)
{
    for (wr_observer *observer = device->observers; observer; observer = observer->next) {
        wr_happens_after(observer);
        if (observer->report)
            WR_TRY(observer->report(observer));
    }
    return WEIR_OK;
}

void wr_observers_destroy(weir_device *device)
{
    wr_observer *observer = atomic_exchange(&device->observers, NULL);
    while (observer) {
        wr_observer *next = observer->next;
        observer->destroy(observer);
        observer = next;
    }
}
