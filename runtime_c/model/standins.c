#include "standins.h"

enum { MOST_WORDS = 1 << 28, MOST_PORTS = 1024 };
enum { SLOW_CHUNK_WORDS = ROUTE_WORDS / 3 }; /* one step of a stand-in that cannot keep up */

static bool reserve(npu_model *model, actor *who, word_list *list, size_t more)
{
    if (list->words != NULL && more <= list->room - list->count) {
        return true;
    }
    const size_t room = MAX(MAX(2 * list->room, list->count + more), 1);
    if (more > MOST_WORDS - list->count) {
        return event_raise(model, NPU_EVENT_OUT_OF_MEMORY, who, 0, 0, 0);
    }
    uint32_t *words = memory_resize(model, list->words, 4 * room);
    if (words == NULL) {
        return false;
    }
    list->words = words;
    list->room = MIN(room, MOST_WORDS);
    return true;
}

static bool is_sending(const standin *s)
{
    for (uint32_t k = 0; k < s->output_count; k++) {
        if (has_output(&s->outputs[k])) {
            return true;
        }
    }
    return false;
}

static uint32_t words_acceptable(const inlet *in)
{
    const standin *s = (const standin *)in->reader;
    const bool keeps_up = s->millicycles <= MILLI && !is_sending(s);
    return keeps_up ? words_missing((const standin_input *)in) : 0;
}

static uint32_t send_some(npu_model *model, standin_output *output, uint32_t most)
{
    const uint32_t room = has_output(output) ? outlet_room(model, &output->outlet) : 0;
    uint32_t count = MIN(most, room), numbers[CHUNK_WORDS];
    if (output->counts) {
        for (uint32_t k = 0; model->config.moves_data && k < count; k++) {
            numbers[k] = (uint32_t)output->sent + k;
        }
    } else {
        count = (uint32_t)MIN(count, output->pending.count - output->sent);
    }
    if (count > 0) {
        const uint32_t *words = output->counts ? numbers : output->pending.words + output->sent;
        outlet_send(model, &output->outlet, words, count);
        output->sent += count;
    }
    return count;
}

static uint32_t take_some(npu_model *model, standin *s, standin_input *input, uint32_t most)
{
    const uint32_t count = MIN(MIN(most, input->inlet.count), words_missing(input));
    if (count > 0 && input->block_words > 0 && !model->config.moves_data) {
        return event_raise(model, NPU_EVENT_NEEDS_DATA, &s->actor, 0, 0, 0);
    }
    const bool keeps = !s->discards && model->config.moves_data;
    if (count == 0 || (keeps && !reserve(model, &s->actor, &input->taken, count))) {
        return 0;
    }
    inlet_take(model, &input->inlet, keeps ? input->taken.words + input->taken.count : NULL, count);
    input->taken.count += keeps ? count : 0;
    return count;
}

/* A kernel holds one block of each input, and takes no more until its results have left. */
static void step_standin(npu_model *model, actor *a)
{
    standin *s = (standin *)a;
    const uint32_t chunk = step_words(model);
    const uint32_t most = s->millicycles > MILLI ? MIN(chunk, SLOW_CHUNK_WORDS) : chunk;
    uint32_t moved = 0;
    bool is_whole = s->input_count > 0;
    for (uint32_t k = 0; k < s->input_count; k++) {
        is_whole &= words_missing(&s->inputs[k]) == 0;
    }
    if (is_whole) {
        event_raise(model, NPU_EVENT_BLOCK, a, 0, 0, 0);
        for (uint32_t k = 0; k < s->input_count; k++) {
            s->inputs[k].taken.count = 0;
        }
    }
    const bool sends = is_sending(s);
    for (uint32_t k = 0; k < (sends ? s->output_count : s->input_count); k++) {
        const uint32_t count = sends ? send_some(model, &s->outputs[k], most)
                                     : take_some(model, s, &s->inputs[k], most);
        moved = MAX(moved, count);
    }
    if (moved > 0) {
        actor_work(model, a, NPU_STATE_WORKING, (uint64_t)moved * s->millicycles);
        for (uint32_t k = 0; sends && k < s->output_count; k++) {
            outlet_set_arrival(model, &s->outputs[k].outlet);
        }
    } else if (!sends) {
        actor_block(a, s->input_count ? NPU_STATE_DATA : NPU_STATE_IDLE, NULL);
    }
}

/* A new stand-in takes the number of one that has been cleared, if there is any. */
static standin *vacant_standin(npu_model *model)
{
    for (int32_t id = 0; (size_t)id < model->actor_count; id++) {
        standin *s = actor_of(model, id, NPU_IS_STANDIN);
        if (s != NULL && s->is_vacant) {
            return s;
        }
    }
    return actor_new(model, NPU_IS_STANDIN, sizeof(standin), step_standin);
}

int32_t npu_model_add_standin(npu_model *model, const uint32_t *block_words, uint32_t inputs,
                              uint32_t outputs, uint32_t millicycles)
{
    const bool fits = inputs <= MOST_PORTS && outputs <= MOST_PORTS;
    standin *s = fits ? vacant_standin(model) : NULL;
    if (s == NULL) {
        return NPU_NONE;
    }
    s->is_vacant = false;
    s->inputs = memory_allocate(model, inputs, sizeof *s->inputs);
    s->outputs = memory_allocate(model, outputs, sizeof *s->outputs);
    if (s->inputs == NULL || s->outputs == NULL) {
        return NPU_NONE;
    }
    s->millicycles = millicycles;
    for (; s->input_count < inputs; s->input_count++) {
        s->inputs[s->input_count].inlet =
            (inlet){.reader = &s->actor, .words_acceptable = words_acceptable};
        s->inputs[s->input_count].block_words = block_words[s->input_count];
    }
    for (; s->output_count < outputs; s->output_count++) {
        s->outputs[s->output_count].outlet.writer = &s->actor;
    }
    s->actor.state = inputs ? NPU_STATE_DATA : NPU_STATE_IDLE;
    return s->actor.id;
}

standin_input *standin_input_at(const npu_model *model, int32_t id, uint32_t port)
{
    standin *s = actor_of(model, id, NPU_IS_STANDIN);
    return s != NULL && port < s->input_count ? &s->inputs[port] : NULL;
}

standin_output *standin_output_at(const npu_model *model, int32_t id, uint32_t port)
{
    standin *s = actor_of(model, id, NPU_IS_STANDIN);
    return s != NULL && port < s->output_count ? &s->outputs[port] : NULL;
}

const uint32_t *npu_model_standin_input(npu_model *model, int32_t id, uint32_t port, size_t *words)
{
    standin_input *input = standin_input_at(model, id, port);
    *words = 0;
    if (input == NULL) {
        return NULL;
    }
    const uint32_t on_the_way = input->block_words == 0 ? input->inlet.count : 0;
    *words = input->taken.count;
    if (on_the_way > 0 && reserve(model, input->inlet.reader, &input->taken, on_the_way)) {
        inlet_peek(&input->inlet, input->taken.words + *words, on_the_way);
        *words += on_the_way;
    }
    return input->taken.words;
}

bool npu_model_standin_send(npu_model *model, int32_t id, uint32_t port, const void *data,
                            size_t words)
{
    standin_output *output = standin_output_at(model, id, port);
    if (output == NULL) {
        return false;
    }
    if (!has_output(output)) {
        output->sent = output->pending.count = 0;
    }
    output->counts = data == NULL;
    if (data == NULL) {
        output->sent = words;
    } else {
        if (!reserve(model, output->outlet.writer, &output->pending, words)) {
            return false;
        }
        memcpy(output->pending.words + output->pending.count, data, 4 * words);
        output->pending.count += words;
    }
    return true;
}

static const npu_flow plain_flow = {.packet_id = NPU_NONE};

bool standin_attach_sink(npu_model *model, outlet *out)
{
    const uint32_t no_block = 0;
    standin *s = actor_of(model, npu_model_add_standin(model, &no_block, 1, 0, 0), NPU_IS_STANDIN);
    if (s != NULL) {
        s->discards = true;
    }
    return s != NULL && outlet_connect(model, out, &s->inputs->inlet, &plain_flow, fixed_capacity(ROUTE_WORDS));
}

bool standin_attach_source(npu_model *model, inlet *in)
{
    standin *s = actor_of(model, npu_model_add_standin(model, NULL, 0, 1, 0), NPU_IS_STANDIN);
    if (s != NULL) {
        s->outputs->counts = true;
    }
    return s != NULL && outlet_connect(model, &s->outputs->outlet, in, &plain_flow, fixed_capacity(ROUTE_WORDS));
}

void standin_clear(npu_model *model, standin *s)
{
    for (uint32_t k = 0; k < s->input_count; k++) {
        inlet_clear(model, &s->inputs[k].inlet);
        memory_free(s->inputs[k].taken.words);
    }
    for (uint32_t k = 0; k < s->output_count; k++) {
        outlet_clear(&s->outputs[k].outlet);
        memory_free(s->outputs[k].pending.words);
    }
    memory_free(s->inputs);
    memory_free(s->outputs);
    *s = (standin){.actor = s->actor, .is_vacant = true};
}
