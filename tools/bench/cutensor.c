/* cuTENSOR 2 as a peer for layout changes. It is opened at run time, and plans off the clock. */
#include "tools/bench/permutation.h"

enum {
    ALIGNMENT = 256,
    IDENTITY = 1,
    PATIENT_ALGORITHM = -6, /* Its most careful choice of a kernel. */
    NO_JIT = 0
};

typedef struct cutensor {
    void *library;
    void *handle; /* NULL if there is no cuTENSOR. */
    int (*create)(void **handle);
    int (*create_tensor)(void *handle, void **tensor, uint32_t rank, const int64_t *extents,
                         const int64_t *strides, int type, uint32_t alignment);
    int (*create_permutation)(void *handle, void **operation, void *src, const int32_t *src_modes,
                              int function, void *dst, const int32_t *dst_modes, void *precision);
    int (*create_preference)(void *handle, void **preference, int algorithm, int jit);
    int (*create_plan)(void *handle, void **plan, void *operation, void *preference,
                       uint64_t workspace);
    int (*permute)(void *handle, void *plan, const void *factor, const void *src, void *dst,
                   void *stream);
    int (*destroy_tensor)(void *tensor);
    int (*destroy_operation)(void *operation);
    int (*destroy_preference)(void *preference);
    int (*destroy_plan)(void *plan);
} cutensor;

/* cuTENSOR has no type of one byte. It multiplies every element, here by 1. */
static const struct element_type {
    weir_type type;
    int code;
    const char *precision;
    union {
        uint16_t half;
        float single;
        double twice;
    } one;
} element_types[] = {
    {WEIR_F16, 2, "CUTENSOR_COMPUTE_DESC_16F", {.half = 0x3c00}},
    {WEIR_F32, 0, "CUTENSOR_COMPUTE_DESC_32F", {.single = 1}},
    {WEIR_F64, 1, "CUTENSOR_COMPUTE_DESC_64F", {.twice = 1}},
};

typedef struct planned {
    const cutensor *api;
    const struct element_type *element;
    raw_copy arrays;
    void *src, *dst, *operation, *preference, *plan;
} planned;

static bool find_cutensor(cutensor *api)
{
    void *library = api->library = open_library((const char *[]){"libcutensor.so.2", NULL});
    return library && find_function(library, "cutensorCreate", &api->create) &&
           find_function(library, "cutensorCreateTensorDescriptor", &api->create_tensor) &&
           find_function(library, "cutensorCreatePermutation", &api->create_permutation) &&
           find_function(library, "cutensorCreatePlanPreference", &api->create_preference) &&
           find_function(library, "cutensorCreatePlan", &api->create_plan) &&
           find_function(library, "cutensorPermute", &api->permute) &&
           find_function(library, "cutensorDestroyTensorDescriptor", &api->destroy_tensor) &&
           find_function(library, "cutensorDestroyOperationDescriptor", &api->destroy_operation) &&
           find_function(library, "cutensorDestroyPlanPreference", &api->destroy_preference) &&
           find_function(library, "cutensorDestroyPlan", &api->destroy_plan);
}

/* One handle serves all cases, and lasts as long as the library. Only CUDA has a context. */
static const cutensor *open_cutensor(const bench *b)
{
    static cutensor api;
    static bool tried;
    if (!tried && b->driver.context && !(find_cutensor(&api) && api.create(&api.handle) == 0)) {
        api.handle = NULL;
        fputs("weir: cuTENSOR is left out: libcutensor.so.2 is absent, or does not start\n",
              stderr);
    }
    tried = true;
    return api.handle ? &api : NULL;
}

static void release_planned(void *object)
{
    const planned *job = object;
    if (job->plan)
        job->api->destroy_plan(job->plan);
    if (job->preference)
        job->api->destroy_preference(job->preference);
    if (job->operation)
        job->api->destroy_operation(job->operation);
    if (job->dst)
        job->api->destroy_tensor(job->dst);
    if (job->src)
        job->api->destroy_tensor(job->src);
}

static weir_status status_of(int result)
{
    return result == 0 ? WEIR_OK : fail(WEIR_DRIVER_ERROR, "cuTENSOR gave error %d", result);
}

static weir_status plan(const permutation *p, planned *job)
{
    const cutensor *api = job->api;
    const int type = job->element->code;
    void **precision = NULL;
    if (!find_function(api->library, job->element->precision, &precision))
        return fail(WEIR_UNAVAILABLE, "cuTENSOR lacks %s", job->element->precision);

    /* Its axes are listed from the innermost. */
    int64_t src_shape[MAX_RANK], dst_shape[MAX_RANK];
    int32_t src_axes[MAX_RANK], dst_axes[MAX_RANK];
    for (uint32_t i = 0, at = p->rank - 1; i < p->rank; i++, at--) {
        src_axes[at] = (int32_t)i;
        src_shape[at] = p->shape[i];
        dst_axes[at] = (int32_t)p->order[i];
        dst_shape[at] = p->shape[p->order[i]];
    }
    void *handle = api->handle;
    TRY(status_of(
        api->create_tensor(handle, &job->src, p->rank, src_shape, NULL, type, ALIGNMENT)));
    TRY(status_of(
        api->create_tensor(handle, &job->dst, p->rank, dst_shape, NULL, type, ALIGNMENT)));
    TRY(status_of(api->create_permutation(handle, &job->operation, job->src, src_axes, IDENTITY,
                                          job->dst, dst_axes, *precision)));
    TRY(status_of(api->create_preference(handle, &job->preference, PATIENT_ALGORITHM, NO_JIT)));
    return status_of(api->create_plan(handle, &job->plan, job->operation, job->preference, 0));
}

static weir_status enqueue_permute(bench *b, void *work)
{
    const planned *job = work;
    return status_of(job->api->permute(job->api->handle, job->plan, &job->element->one,
                                       job->arrays.src, job->arrays.dst, b->driver.stream));
}

weir_status cutensor_peer(bench *b, const permutation *p, const raw_copy *arrays,
                          const content *result, contender *out_peer)
{
    *out_peer = (contender){"cuTENSOR", .is_raw = true, .result = result};
    const struct element_type *element = element_types;
    while (element < element_types + COUNT(element_types) && element->type != p->type)
        element++;
    const cutensor *api = open_cutensor(b);
    if (!api || element == element_types + COUNT(element_types))
        return WEIR_OK;

    planned *job = bench_array(b, 1, sizeof *job);
    if (!job)
        return WEIR_OUT_OF_MEMORY;
    *job = (planned){api, element, *arrays};
    TRY(bench_own(b, job, release_planned));
    out_peer->enqueue = enqueue_permute;
    out_peer->work = job;
    return plan(p, job);
}
