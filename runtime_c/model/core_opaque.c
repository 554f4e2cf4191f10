#include "core_opaque.h"

#include "tiles.h"

void opaque_step(npu_model *model, core *c)
{
    static const uint32_t zeros[CHUNK_WORDS];
    uint32_t moved = 0;
    c->actor.notes.sends_unknown = true;
    for (uint32_t kind = NPU_STREAM; model->config.trusts_cores && kind <= NPU_CASCADE; kind++) {
        inlet *in = &c->streams.inlets[kind];
        outlet *out = &c->streams.outlets[kind];
        const uint32_t room = out->link_count > 0 ? outlet_room(model, out) : 0;
        const uint32_t sent = MIN(room, (uint32_t)CHUNK_WORDS), taken = in->count;
        if (sent > 0) {
            outlet_send(model, out, zeros, sent);
        }
        if (taken > 0) {
            inlet_take(model, in, NULL, taken);
        }
        moved += sent + taken;
    }
    if (moved > 0) {
        actor_work(model, &c->actor, NPU_STATE_WORKING, (uint64_t)moved * MILLI);
    } else {
        actor_block(&c->actor, NPU_STATE_SPINNING, NULL);
    }
}

/* A core reaches the locks of its own tile, and of those to its north, south and west. */
static bool reaches(const core *c, const tile *t)
{
    const int32_t across = c->tile->column - t->column;
    const int32_t up = (int32_t)c->tile->row - (int32_t)t->row;
    return t->layout->kind == CORE_TILE && (across == 0 ? abs(up) <= 1 : across == 1 && up == 0);
}

bool opaque_frees(npu_model *model, lock *l)
{
    if (!model->config.trusts_cores || l->is_foreign || l->is_held) {
        return false;
    }
    for (int32_t id = 0; (size_t)id < model->actor_count; id++) {
        core *c = actor_of(model, id, NPU_IS_CORE);
        const bool is_opaque = c != NULL && c->code != NULL && c->code->opcode == NPU_OP_OPAQUE;
        if (is_opaque && reaches(c, l->tile)) {
            l->is_foreign = c->has_helped = true;
            actor_wake_all(model, &l->waiters);
        }
    }
    return l->is_foreign;
}

bool npu_model_core_has_helped(const npu_model *model, int32_t id)
{
    const core *c = actor_of(model, id, NPU_IS_CORE);
    return c != NULL && c->has_helped;
}
