/* PJRT_Error. */
#include "bindings/pjrt/plugin.h"

#include <stdlib.h>
#include <string.h>

typedef struct error {
    const void *functions; /* NULL. Clients from 0.105 on look for a table here. */
    int code;
    const char *message;
} error;

static const error no_memory = {NULL, WR_PJRT_RESOURCE_EXHAUSTED, "no memory to describe an error"};

void *wr_pjrt_error_of(weir_status status)
{
    if (status == WEIR_OK)
        return NULL;
    const char *cause = weir_error_message();
    const size_t size = strlen(cause) + 1;
    error *made = malloc(sizeof *made + size);
    if (!made)
        return (void *)&no_memory;
    *made = (error){NULL, wr_pjrt_code_of(status), memcpy(made + 1, cause, size)};
    return made;
}

weir_status wr_pjrt_Error_Destroy(wr_pjrt_object_args *args)
{
    if (args->object != &no_memory)
        free(args->object);
    return WEIR_OK;
}

weir_status wr_pjrt_Error_Message(wr_pjrt_list_args *args)
{
    return wr_pjrt_give_text(args, ((const error *)args->object)->message);
}

weir_status wr_pjrt_Error_GetCode(wr_pjrt_int_args *args)
{
    args->result = ((const error *)args->object)->code;
    return WEIR_OK;
}

/* Our errors carry none. */
weir_status wr_pjrt_Error_ForEachPayload(wr_pjrt_object_args *args)
{
    (void)args;
    return WEIR_OK;
}
