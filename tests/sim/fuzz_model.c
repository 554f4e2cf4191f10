/* Feeds random registers, streams and core programs to the model: fuzz_model FIRST_SEED COUNT.
 * Prints how often each kind of event came up. It must neither crash nor hang. */
#include <stdio.h>
#include <stdlib.h>

#include "npu_check_orders.h"
#include "npu_check_snapshots.h"
#include "npu_model.h"

#define COUNT(array) ((uint32_t)(sizeof(array) / sizeof((array)[0])))

static uint64_t state;
static unsigned long events[NPU_EVENT_OUT_OF_MEMORY + 1], finished;
static npu_model *model;
static npu_device device;
static uint32_t words[1 << 14], length;
static uint8_t host[2][1 << 14], own[64];

static uint32_t any(void)
{
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(state >> 32);
}

static uint32_t below(uint32_t bound)
{
    return any() % bound;
}

/* Mostly few bits, since nearly all dense words are faults that end a run. */
static uint32_t sparse(void)
{
    return below(8) ? any() & any() & any() & any() & any() : any();
}

static int32_t some_channel(uint32_t direction)
{
    return npu_model_channel(model, below(2), below(3) ? below(2) : 3, direction, below(2));
}

static int32_t add_core(uint32_t row)
{
    npu_instruction code[24];
    int64_t slots[8 + NPU_CASCADE_WORDS] = {0, 1, 4, -1, 63, INT64_MIN, (int32_t)any(), 2};
    for (uint32_t k = 0; k < COUNT(code); k++) {
        const uint32_t widths[] = {1, 8, 16, NPU_BF16, 32, 32, 64}, op = below(NPU_OP_END);
        const bool is_float = op >= NPU_OP_FADD && op <= NPU_OP_FPTOUI;
        const bool is_lock = op >= NPU_OP_ACQUIRE && op <= NPU_OP_RELEASE;
        const bool is_jump = op >= NPU_OP_JUMP && op <= NPU_OP_JUMP_UNLESS;
        code[k] =
            (npu_instruction){op,       widths[is_float ? 2 + below(5) : below(7)], 4 + below(4),
                              below(8), is_lock ? 3 << 20 | below(3) : below(8),    below(8)};
        code[k].c = is_jump                                ? below(COUNT(code))
                    : is_float || op == NPU_OP_ZEXT        ? widths[2 + below(5)]
                    : op == NPU_OP_PICK                    ? 1 + below(COUNT(slots) - code[k].b)
                    : op == NPU_OP_PUT || op == NPU_OP_GET ? below(2)
                                                           : code[k].c;
    }
    if (below(3) == 0) { /* It reads the first buffer, which nothing may have written. */
        code[0] = (npu_instruction){NPU_OP_LOAD, 32, 4, 0, 0, 0};
    }
    code[COUNT(code) - 1].opcode = NPU_OP_END;
    return npu_model_add_core(model, 0, row, code, COUNT(code), slots, COUNT(slots));
}

static void configure(void)
{
    const uint32_t blocks[] = {below(40), 1 + below(40)};
    npu_model_clear(model, below(2), below(2));
    npu_model_add_buffer(model, 0, 3, 4 * below(4), below(4000), below(10) == 0);
    npu_model_add_private_buffer(model, own, sizeof own);
    npu_model_route_tokens(model, below(2), below(4), UINT32_MAX);
    const int32_t standin = npu_model_add_standin(model, blocks, below(3), below(3), below(3000));
    for (uint32_t k = below(10); k > 0; k--) {
        const npu_flow flow = {below(6) ? some_channel(1) : standin,
                               below(6)   ? some_channel(0)
                               : below(9) ? standin
                                          : NPU_NONE,
                               below(2),
                               below(2),
                               below(2) ? NPU_NONE : (int32_t)below(2),
                               below(2),
                               below(2000),
                               below(50),
                               below(2)};
        npu_model_connect(model, &flow);
        if (below(3) == 0) {
            npu_model_cross_arbiter(model, flow.from, below(2), 0, below(2), below(9));
        }
    }
    if (below(2)) { /* Nothing starts this receiver, so the shim must read ahead. */
        const npu_flow flow = {.from = npu_model_channel(model, 1, 0, 1, 1),
                               .to = npu_model_channel(model, 1, 1, 0, 5),
                               .packet_id = NPU_NONE};
        npu_model_connect(model, &flow);
    }
    if (below(4) == 0) {
        npu_model_follow_switches(model);
    }
    if (below(3) == 0) {
        const int32_t cores[] = {add_core(3), below(2) ? add_core(2) : NPU_NONE};
        for (uint32_t k = below(6); k > 0; k--) {
            const uint32_t port = below(2);
            const npu_flow flow = {.from = below(3) ? cores[below(2)] : some_channel(1),
                                   .to = below(3) ? cores[below(2)] : some_channel(0),
                                   .from_port = port,
                                   .to_port = port,
                                   .packet_id = below(4) ? NPU_NONE : (int32_t)below(2)};
            npu_model_connect(model, &flow);
        }
    }
}

static bool hear(const npu_event *event)
{
    events[event->kind]++;
    if (event->kind == NPU_EVENT_LOAD_IMAGE) {
        configure();
    } else if (event->kind == NPU_EVENT_REROUTE) {
        npu_model_disconnect(model, some_channel(1));
    } else if (event->kind == NPU_EVENT_CALL && below(2)) {
        static uint32_t moved[99];
        const npu_transfer transfer = {below(2), below(2), moved, below(COUNT(moved))};
        npu_model_suspend(model, event->actor, &transfer);
    } else if (event->kind == NPU_EVENT_BLOCK) {
        npu_model_standin_send(model, event->actor, below(2), below(9) ? host[0] : NULL, below(99));
    } else if (event->kind >= NPU_EVENT_DEADLOCK) {
        for (int32_t k = 0; k < npu_model_actor_count(model); k++) {
            npu_actor actor;
            npu_model_describe(model, k, &actor);
            for (int32_t helper = 0; helper < npu_model_actor_count(model); helper++) {
                npu_model_could_help(model, helper, k);
            }
        }
    }
    return true;
}

static void add(const uint32_t *op, uint32_t count)
{
    for (uint32_t k = 0; k < count; k++) {
        words[length++] = op[k];
    }
    words[2]++;
}

#define ADD(...) add((const uint32_t[]){__VA_ARGS__}, COUNT(((const uint32_t[]){__VA_ARGS__})))

/* A plain task of a shim, and at once the wait for it. */
static void add_awaited_send(uint32_t column, uint32_t index)
{
    const uint32_t bd = column << 25 | (device.is_ve2 ? 0x9000U : 0x1D000U);
    const uint32_t queue = column << 25 | (device.is_ve2 ? 0x9314U : 0x1D214U);
    ADD(1, 0, bd, 52, below(2000), 0, 0, 0, 0, 0, 0, 1U << 25, 0);
    ADD(0x81, 48, 0, 0, 0, 0, bd + 4, 0, 0, 0, 0, 0);
    ADD(0, 0, queue + 8 * index, 0, 1U << 31, 24);
    ADD(0x80, 16, 1 | column << 16, index << 24 | 0x10100);
}

static void add_op(void)
{
    const uint32_t kind = below(3), row = kind == 2 ? 3 : kind, column = below(2), sends = below(2);
    const uint32_t tile = column << 25 | row << 20, index = below(2),
                   id = below(3) + (kind == 1 ? 24 * index : 0);
    const uint32_t shim[] = {0x1D000 + 32 * id, 0x1D200, 0x1D220, 0x14000},
                   ve2[] = {0x9000 + 48 * id, 0x9300, 0x9320, 0};
    const uint32_t memtile[] = {0xA0000 + 32 * id, 0xA0600, 0xA0660, 0xC0000},
                   core[] = {shim[0], 0x1DE00, 0x1DF00, 0x1F000};
    const uint32_t *base = kind == 2 ? core : kind == 1 ? memtile : device.is_ve2 ? ve2 : shim;
    const uint32_t bd = tile + base[0],
                   control = tile + base[1] + 8 * index + sends * (kind == 1 ? 48 : 16);
    const uint32_t status = tile + base[2] + 4 * index +
                            sends * (kind == 0   ? 8
                                     : kind == 1 ? 32
                                                 : 16);
    const uint32_t size = 1 + below(200), last = 1U << 25 | sparse();
    if (below(20) == 0) {
        ADD(0, 0, tile + (kind == 1 ? 0xB0000U : 0x3F000U) + 4 * below(4), 0, sparse(), 24);
    }
    if (kind == 2 && below(40) == 0) {
        ADD(0, 0, tile + 4 * below(8), 0, any(), 24);
    }
    if (kind == 2 && below(400) == 0) { /* An empty descriptor that links to itself never rests. */
        ADD(1, 0, bd, 40, 0, 0, 0, 0, 0, 3U << 25 | id << 27);
        ADD(0, 0, control + 4, 0, id, 24);
    }
    switch (below(18)) {
    case 0:
    case 1:
    case 2:
    case 3:
    case 4:
        if (kind == 0) {
            ADD(1, 0, bd, 52, size, 0, sparse(), sparse() & ~0xFFFF0U, 0, 0, sparse() & 0x300003,
                last, 0);
            ADD(0x81, 48, 0, 0, 0, 0, bd + 4, 0, below(2), 0, sparse() & 0xFFC, 0);
        } else if (kind == 1) {
            ADD(1, 0, bd, 48, size | (sparse() & ~0x1FFFFU), 0x20000 ^ sparse(), sparse(),
                sparse() & ~0xFFF0U, 0, sparse(), 0, 1U << 31 | sparse());
        } else {
            ADD(1, 0, bd, 40, size, sparse(), sparse() & 0x6003, sparse(), 0, last);
        }
        /* fall through */
    case 5:
        for (uint32_t k = below(16) ? 1 : 7; k > 0; k--) {
            ADD(0, 0, control + 4, 0, below(2) << 31 | (sparse() & 0x30000) | id, 24);
        }
        break;
    case 6:
        ADD(0x80, 16, sends | row << 8 | column << 16,
            index << 24 | (0x10100 ^ (sparse() & 0x30300)));
        break;
    case 7: ADD(4, 0, status, 0, sparse(), below(2) ? 0x400000 : 0x78003C, 28); break;
    case 8: ADD(3, 0, control, 0, sparse(), any(), 28); break;
    case 9: ADD(0, 0, tile + base[3] + 16 * below(4), 0, below(4), 24); break;
    case 10: ADD(0, 0, below(2) ? any() : tile + (any() & 0xFFFFF), 0, any(), 24); break;
    case 11: ADD(0, 0, 3 << 20 | (device.is_ve2 ? 0x38000 : 0x32000), 0, below(4), 24); break;
    case 12: ADD(below(9) ? 10 : 8 | below(3) << 16, any(), 0, 0); break;
    case 13: ADD(12 | (sparse() & ~255U), any(), bd + 4); break;
    case 15:
        ADD(0, 0, tile + (kind ? 0x91000U : 0x31000U), 0, below(2) ? 0x51515050 : any(), 24);
        ADD(0x82, 24, 1, 0, tile + (kind ? 0x91020U : 0x31020U) + 4 * below(4), 0);
        break;
    case 16: add_awaited_send(column, index); break;
    case 14: npu_model_poke(model, bd + 4 * below(9), any()); break;
    default: npu_model_peek(model, tile + (any() & 0xFFFFF));
    }
}

static void choose(void)
{
    static const int32_t firsts[] = {2100, 2300, 2600, 0, -1}, seconds[] = {2400, 2200, 500, 0};
    int32_t numbers[9];
    const uint32_t count = below(4) ? 0 : 3 + 3 * below(3);
    for (uint32_t k = 0; k < count; k += 3) {
        numbers[k] = firsts[below(COUNT(firsts))];
        numbers[k + 1] = seconds[below(COUNT(seconds))];
        numbers[k + 2] = (int32_t)below(7) - 3;
    }
    npu_model_choose(model, numbers, count);
}

static void dispatch(void)
{
    npu_run_config config = {.wait_limit = 20000};
    config.schedule = (npu_schedule)below(3);
    config.seed = any();
    config.timeline = below(2);
    config.is_partial = below(4) == 0;
    config.order = (npu_order)below(3);
    config.buffering = (npu_buffering)below(3);
    config.moves_data = below(4) > 0;
    config.takes_long_steps = below(2);
    size_t spans;
    bool is_whole;
    choose();
    npu_model_start_run(model, &config);
    npu_model_stall(model, some_channel(below(2)), below(4) ? UINT64_MAX : below(300));
    if (below(4) == 0) {
        npu_model_delay(model, some_channel(below(2)), below(300));
    }
    npu_model_hold(model, below(2), below(4), below(4), below(8) == 0);
    words[0] = 0x100, words[2] = 0, length = 4;
    if (below(10) == 0) {
        add_awaited_send(1, 1);
    }
    for (uint32_t k = below(40); k > 0; k--) {
        add_op();
    }
    words[3] = 4 * length;
    for (uint32_t k = below(4) ? 0 : below(6); k > 0; k--) {
        words[below(length)] = below(2) ? any() : below(0x90);
    }
    npu_model_settle(model, 5000);
    npu_model_restart_clock(model);
    finished += npu_model_execute(model, words, length, below(3) == 0);
    if (below(2)) {
        npu_model_end_choices(model);
    }
    npu_model_timeline(model, &spans, &is_whole);
    npu_model_releases(model, &spans, &is_whole);
}

int main(int argc, char **argv)
{
    const uint64_t first = argc == 3 ? strtoull(argv[1], NULL, 10) : 0;
    const uint64_t end = first + (argc == 3 ? strtoull(argv[2], NULL, 10) : 1);
    for (uint64_t seed = first; seed < end; seed++) {
        state = seed * 0x9E3779B97F4A7C15U;
        device = (npu_device){
            2, 4, 2, seed % 3 == 0, seed % 2 == 0, seed % 5 < 3, 8, 1U << 31, seed % 9 ? 3 : 1};
        model = npu_model_new(&device, hear);
        npu_model_map(model, 0, host[0], sizeof host[0]);
        npu_model_map(model, 1, host[1], sizeof host[1]);
        configure();
        npu_snapshot *saved[] = {npu_model_save(model), npu_model_save(model)};
        for (int k = 0; k < 6; k++) {
            dispatch();
            const uint32_t which = below(4 * COUNT(saved));
            if (which < COUNT(saved)) {
                npu_model_restore(model, saved[which]);
            } else if (which == COUNT(saved)) {
                npu_model_discard(saved[1]);
                saved[1] = npu_model_save(model);
            }
        }
        npu_model_discard(saved[0]);
        npu_model_delete(model);
        npu_model_discard(saved[1]);
    }
    for (uint32_t kind = 0; kind < COUNT(events); kind++) {
        printf("%lu ", events[kind]);
    }
    printf("%lu\n", finished);
    return 0;
}
