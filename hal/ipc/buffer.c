/* Exporting and importing buffers: host memory as memfds, and device memory by the driver. */
#include "hal/core/buffer.h"

#include "hal/base/arithmetic.h"
#include "hal/base/memory.h"
#include "hal/core/observer.h"
#include "hal/ipc/ledger.h"

#include <stdio.h>
#include <string.h>

/* Another process's allocation, as a device has it mapped. Its exporter cannot free it while there
 * is an import, so the exporter and the address there identify it. */
typedef struct device_mapping {
    struct device_mapping *next;
    size_t imports;
    const wr_memfd *ledger;
    uint64_t base;
    char *address;
} device_mapping;

/* What each device keeps. The lock is held while the driver opens or closes a mapping. */
typedef struct mapping_list {
    pthread_mutex_t lock;
    device_mapping *first;
} mapping_list;

typedef struct device_import {
    weir_buffer buffer;
    wr_claim claim;
    mapping_list *list;
    device_mapping *mapping; /* NULL if the memory is this process's own. */
} device_import;

/* The claim lasts as long as the buffer, or the exporter might reuse the range. */
typedef struct host_import {
    wr_memfd *memfd;
    wr_claim claim; /* Its ledger is NULL until the import has succeeded. */
} host_import;

/* Makes a buffer of a range of a memfd, and takes its `owner`. All of it is pinned, since the
 * drivers refuse ranges that overlap in part. */
static weir_status wrap_memfd(weir_device *device, const wr_memfd *memfd, const wr_offer *range,
                              weir_release_fn release, void *owner, weir_buffer **out_buffer)
{
    const weir_wrap_options options = {sizeof options, range->read_only ? WEIR_BUFFER_READ_ONLY : 0,
                                       release, owner};
    weir_buffer *whole;
    weir_status status = (range->pinned ? weir_buffer_register : weir_buffer_wrap)(
        device, memfd->bytes, memfd->size, &options, &whole);
    if (status != WEIR_OK) {
        release(owner);
        return status;
    }
    status = weir_buffer_slice(whole, range->offset, range->size, out_buffer);
    weir_buffer_release(whole);
    return status;
}

weir_status weir_buffer_allocate_shared(weir_device *device, weir_memory memory, size_t size,
                                        weir_buffer **out_buffer)
{
    wr_memfd *memfd;
    WR_REQUIRE(device);
    WR_REQUIRE(out_buffer);
    if ((unsigned)memory > WEIR_MEMORY_PAGEABLE ||
        (memory == WEIR_MEMORY_DEVICE && !wr_device_has(device, WEIR_DEVICE_HAS_HOST_MEMORY)))
        return weir_buffer_allocate(device, memory, size, out_buffer);
    WR_TRY(wr_memfd_create(size, &memfd));
    return wrap_memfd(device, memfd,
                      &(wr_offer){.pinned = memory == WEIR_MEMORY_PINNED, .size = size},
                      wr_memfd_release, memfd, out_buffer);
}

static weir_status name_card(weir_device *device, char *out_name, size_t capacity)
{
    const char *address;
    if (!device->backend->memory_export)
        return wr_fail(WEIR_UNSUPPORTED, "%s cannot share device memory with another process",
                       device->name);
    WR_TRY(weir_device_query_text(device, WEIR_DEVICE_PCI_ID, &address));
    (void)snprintf(out_name, capacity, "the %s device at %s", device->backend->name, address);
    return WEIR_OK;
}

static weir_status describe_device_memory(weir_buffer *buffer, wr_offer *offer)
{
    weir_device *device = buffer->device;
    weir_pointer_info info = {sizeof info};
    wr_device_scope scope;
    offer->kind = WR_OFFER_DEVICE_MEMORY;
    WR_TRY(name_card(device, offer->card, sizeof offer->card));
    WR_TRY(weir_device_describe_pointer(device, buffer->device_address, &info));
    char *base = info.base ? info.base : buffer->device_address;
    offer->base = (uintptr_t)base;
    offer->offset = (uint64_t)(buffer->device_address - base);
    WR_TRY(wr_device_enter(device, &scope));
    return wr_device_leave(&scope,
                           device->backend->memory_export(device->native, base, &offer->handle));
}

static weir_status describe_host_memory(const weir_buffer *buffer, wr_offer *offer)
{
    wr_memfd *memfd = wr_memfd_find(buffer->host_address, buffer->size);
    if (!memfd)
        return wr_fail(WEIR_UNSUPPORTED,
                       "\"%s\" is host memory that was not allocated as shared, so no other "
                       "process can map it",
                       wr_buffer_name(buffer));
    offer->pinned = buffer->memory == WEIR_MEMORY_PINNED;
    offer->memfd = memfd->name;
    offer->offset = (uint64_t)(buffer->host_address - memfd->bytes);
    wr_memfd_release(memfd);
    return WEIR_OK;
}

static void release_buffer(void *buffer)
{
    weir_buffer_release(buffer);
}

weir_status weir_buffer_export(weir_buffer *buffer, weir_export *out_export)
{
    WR_REQUIRE(buffer);
    WR_REQUIRE(out_export);
    WR_TRY(wr_device_check(buffer->device));
    if (buffer->memory > WEIR_MEMORY_PAGEABLE)
        return wr_fail(WEIR_UNSUPPORTED, "%s cannot be shared with another process",
                       buffer->memory == WEIR_MEMORY_MANAGED ? "managed memory"
                                                             : "a file's buffer");
    wr_offer offer = {WR_OFFER_HOST_MEMORY, buffer->read_only, .size = buffer->size};
    if (buffer->size > 0)
        WR_TRY(buffer->host_address ? describe_host_memory(buffer, &offer)
                                    : describe_device_memory(buffer, &offer));
    return wr_ledger_offer(&offer, release_buffer, weir_buffer_retain(buffer), out_export);
}

static weir_status create_list(weir_device *device, void **out_list)
{
    (void)device;
    mapping_list *list = *out_list = wr_allocate(1, sizeof *list);
    if (list)
        pthread_mutex_init(&list->lock, NULL);
    return list ? WEIR_OK : WEIR_OUT_OF_MEMORY;
}

static void destroy_list(void *list)
{
    pthread_mutex_destroy(&((mapping_list *)list)->lock);
    free(list);
}

/* Needs the list's lock, as the next does. */
static weir_status open_mapping(weir_device *device, device_import *import)
{
    const wr_claim *claim = &import->claim;
    device_mapping *mapping = import->list->first;
    while (mapping && (mapping->ledger != claim->ledger || mapping->base != claim->offer.base))
        mapping = mapping->next;
    if (!mapping) {
        wr_device_scope scope;
        void *address = NULL;
        WR_TRY(wr_device_enter(device, &scope));
        mapping = wr_allocate(1, sizeof *mapping);
        const weir_status status = wr_device_leave(
            &scope,
            mapping ? device->backend->memory_import(device->native, &claim->offer.handle, &address)
                    : WEIR_OUT_OF_MEMORY);
        if (!mapping || status != WEIR_OK) {
            free(mapping);
            return status;
        }
        *mapping =
            (device_mapping){import->list->first, 0, claim->ledger, claim->offer.base, address};
        import->list->first = mapping;
    }
    mapping->imports++;
    import->mapping = mapping;
    return WEIR_OK;
}

static void close_mapping(weir_device *device, mapping_list *list, device_mapping *mapping)
{
    wr_device_scope scope;
    if (--mapping->imports > 0)
        return;
    device_mapping **link = &list->first;
    while (*link != mapping)
        link = &(*link)->next;
    *link = mapping->next;
    if (wr_device_enter_to_free(device, &scope)) {
        device->backend->memory_close(device->native, mapping->address);
        (void)wr_device_leave(&scope, WEIR_OK);
    }
    free(mapping);
}

/* The claim ends last, since the exporter may then free the memory. */
static void free_import(wr_resource *resource)
{
    device_import *import = WR_CONTAINER(resource, device_import, buffer.resource);
    WR_NOTIFY(resource->device, WR_NOTICE_MEMORY_ENDED, .buffer = &import->buffer);
    if (import->mapping) {
        pthread_mutex_lock(&import->list->lock);
        close_mapping(resource->device, import->list, import->mapping);
        pthread_mutex_unlock(&import->list->lock);
    }
    (void)wr_claim_end(&import->claim, WEIR_OK);
    wr_buffer_free(&import->buffer);
}

static weir_status map_import(weir_device *device, device_import *import)
{
    static const wr_attachment_kind kind = {create_list, destroy_list};
    const wr_offer *offer = &import->claim.offer;
    char card[sizeof offer->card];
    void *list;
    if (name_card(device, card, sizeof card) != WEIR_OK || strcmp(card, offer->card) != 0)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the memory is on %s, which is not %s", offer->card,
                       device->name);
    if (import->claim.is_own) /* The drivers refuse a process's own handles. */
        return WEIR_OK;
    WR_TRY(wr_device_attachment(device, &kind, &list));
    import->list = list;
    pthread_mutex_lock(&import->list->lock);
    const weir_status status = open_mapping(device, import);
    pthread_mutex_unlock(&import->list->lock);
    return status;
}

/* Takes the claim. */
static weir_status import_device_memory(weir_device *device, const wr_claim *claim,
                                        weir_buffer **out_buffer)
{
    device_import *import = wr_duplicate(&(device_import){.claim = *claim}, 1, sizeof *import);
    const weir_status status = import ? map_import(device, import) : WEIR_OUT_OF_MEMORY;
    if (status != WEIR_OK) {
        free(import);
        return wr_claim_end(claim, status);
    }
    weir_buffer *buffer = &import->buffer;
    char *base = import->mapping ? import->mapping->address : (char *)(uintptr_t)claim->offer.base;
    wr_buffer_init(buffer, device, wr_driver_disposal(device), free_import);
    buffer->size = claim->offer.size;
    buffer->device_address = base + claim->offer.offset;
    buffer->memory = WEIR_MEMORY_DEVICE;
    buffer->read_only = claim->offer.read_only != 0;
    buffer->wrapped = true;
    *out_buffer = buffer;
    return WEIR_OK;
}

static void free_host_import(void *argument)
{
    host_import *import = argument;
    if (import->claim.ledger)
        (void)wr_claim_end(&import->claim, WEIR_OK);
    wr_memfd_release(import->memfd);
    free(import);
}

/* Takes the claim if it succeeds. */
static weir_status import_host_memory(weir_device *device, const wr_claim *claim,
                                      weir_buffer **out_buffer)
{
    wr_offer offer = claim->offer;
    wr_memfd *memfd;
    if (offer.kind != WR_OFFER_HOST_MEMORY)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the export is of an event, not of a buffer");
    if (offer.size == 0) {
        WR_TRY(weir_buffer_allocate(device, WEIR_MEMORY_DEVICE, 0, out_buffer));
        return wr_claim_end(claim, WEIR_OK);
    }
    WR_TRY(wr_memfd_open(&offer.memfd, &memfd));
    host_import *import = wr_duplicate(&(host_import){memfd}, 1, sizeof *import);
    if (!import) {
        wr_memfd_release(memfd);
        return WEIR_OUT_OF_MEMORY;
    }
    offer.pinned = offer.pinned && wr_device_has(device, WEIR_DEVICE_HAS_REGISTRATION);
    WR_TRY(wrap_memfd(device, memfd, &offer, free_host_import, import, out_buffer));
    import->claim = *claim;
    return WEIR_OK;
}

weir_status weir_buffer_import(weir_device *device, const weir_export *exported,
                               weir_buffer **out_buffer)
{
    wr_claim claim;
    WR_REQUIRE(device);
    WR_REQUIRE(exported);
    WR_REQUIRE(out_buffer);
    WR_TRY(wr_device_check(device));
    WR_TRY(wr_ledger_claim(exported, &claim));
    if (claim.offer.kind == WR_OFFER_DEVICE_MEMORY)
        return import_device_memory(device, &claim, out_buffer);
    const weir_status status = import_host_memory(device, &claim, out_buffer);
    return status == WEIR_OK ? status : wr_claim_end(&claim, status);
}
