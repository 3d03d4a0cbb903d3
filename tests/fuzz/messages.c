#include "tests/fuzz/messages.h"

#include "hal/base/error.h"
#include "hal/plan/wire/crc32.h"
#include "tests/fuzz/target.h"

#include <stdlib.h>
#include <weir/wire.h>

weir_status plan_to_message(const weir_plan *plan, void **out_bytes, size_t *out_size)
{
    wr_pb_saved_plan envelope = {0};
    size_t size;
    WR_TRY(weir_plan_encode(plan, out_bytes, &size));
    CHECK_OK(wr_pb_decode(&wr_pb_saved_plan_schema, *out_bytes, size, &(wr_arena){0}, &envelope));
    memmove(*out_bytes, envelope.plan.data, envelope.plan.size);
    *out_size = envelope.plan.size;
    return WEIR_OK;
}

weir_status plan_from_message(const void *bytes, size_t size, weir_plan **out_plan)
{
    static const char magic[] = "weir plan";
    const wr_pb_saved_plan envelope = {
        .magic = {magic, strlen(magic)},
        .version = 1,
        .checksum = wr_crc32(bytes, size),
        .plan = {bytes, size},
    };
    void *saved;
    CHECK_OK(wr_pb_encode(&wr_pb_saved_plan_schema, &envelope, &saved, &size));
    const weir_status status = weir_plan_decode(saved, size, out_plan);
    free(saved);
    return status;
}

void visit_messages(const wr_pb_schema *schema, void *message, visit_fn visit, void *user)
{
    if (!message)
        return;
    visit(user, schema, message);
    for (size_t i = 0; i < schema->field_count; i++) {
        const wr_pb_field *field = &schema->fields[i];
        void *member = (char *)message + field->offset;
        const wr_pb_messages *list = member;
        const wr_pb_choice *choice = member;
        if (field->kind == WR_PB_MESSAGE)
            visit_messages(field->message, *(void **)member, visit, user);
        if (field->kind == WR_PB_CHOICE && choice->number == field->number)
            visit_messages(field->message, choice->message, visit, user);
        for (size_t j = 0; field->kind == WR_PB_MESSAGES && j < list->count; j++)
            visit_messages(field->message, list->items[j], visit, user);
    }
}
