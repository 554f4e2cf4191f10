/* The names of contests and actors in choices. */
#include "channel.h"
#include "core.h"
#include "group.h"

enum { WEST_EDGE = 99 }; /* stands for column -1 in a name */

int32_t name_at(const tile *t, npu_name_kind kind, uint32_t index)
{
    const int32_t column = t == NULL ? 0 : t->column < 0 ? WEST_EDGE : t->column;
    const int32_t row = t == NULL ? 0 : (int32_t)t->row;
    return ((column * 100 + row) * 10 + (int32_t)kind) * 100 + (int32_t)index;
}

int32_t name_of(const npu_model *model, const actor *a)
{
    if (a->kind == NPU_IS_CHANNEL) {
        const channel *ch = (const channel *)a;
        return name_at(ch->tile, ch->direction == S2MM ? NPU_NAME_S2MM : NPU_NAME_MM2S, ch->index);
    }
    if (a->kind == NPU_IS_CORE) {
        return name_at(((const core *)a)->tile, NPU_NAME_CORE, 0);
    }
    const bool is_in_group = a != model->actors[NPU_CONTROLLER];
    return name_at(NULL, NPU_NAME_CONTROLLER,
                   is_in_group ? ((const group_controller *)a)->id + 1 : 0);
}
