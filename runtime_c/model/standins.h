/* Stand-ins for the parts of a design that its file does not give: sources, sinks and kernels. */
#pragma once

#include "schedule.h"
#include "streams.h"

typedef struct {
    inlet inlet; /* comes first */
    uint32_t block_words;
    word_list taken;
} standin_input;

typedef struct {
    outlet outlet; /* comes first */
    word_list pending;
    size_t sent;
    bool counts;
} standin_output;

typedef struct {
    actor actor;
    standin_input *inputs;
    standin_output *outputs;
    uint32_t input_count, output_count, millicycles;
    bool discards, is_vacant;
} standin;

/* Each returns NULL unless the actor is a stand-in with that port. */
standin_input *standin_input_at(const npu_model *model, int32_t id, uint32_t port);
standin_output *standin_output_at(const npu_model *model, int32_t id, uint32_t port);
/* These attach a sink that discards all words, and a source that counts. */
bool standin_attach_sink(npu_model *model, outlet *out);
bool standin_attach_source(npu_model *model, inlet *in);
void standin_clear(npu_model *model, standin *s);

static inline bool has_output(const standin_output *output)
{
    return output->counts || output->sent < output->pending.count;
}

static inline uint32_t words_missing(const standin_input *input)
{
    return input->block_words ? input->block_words - (uint32_t)input->taken.count : UINT32_MAX;
}
