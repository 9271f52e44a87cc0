/* Telling requests apart by their tokens' positions. */
#include "harness.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "tracer/clients/record/sequences.h"

#define MOST_TOKENS 1024

/* A batch is words such as "0-9" for a run of positions. "!" after one makes its last token an output, and "*" all. */
static void add_batch(struct ggscope_sequences *sequences, const char *text, bool has_positions)
{
    static int32_t positions[MOST_TOKENS], outputs[MOST_TOKENS];
    struct ggscope_batch batch = { .is_language_model = true,
                                   .positions = has_positions ? positions : NULL,
                                   .outputs = outputs };
    for (char *at = (char *)text; *at && *at != '|'; at += strspn(at, "!* ")) {
        long first = strtol(at, &at, 10), last = *at == '-' ? strtol(at + 1, &at, 10) : first;
        for (long position = first; position <= last; position++) {
            if (*at == '*' || (*at == '!' && position == last))
                outputs[batch.output_count++] = (int32_t)batch.token_count;
            positions[batch.token_count++] = (int32_t)position;
        }
    }
    ggscope_sequences_add(sequences, &batch);
}

/* Each request is "CACHED+PROMPT+GENERATED", in the order of arrival. */
static void assert_requests(const char *batches, bool has_positions, const char *expected)
{
    static struct ggscope_sequences sequences;
    struct ggscope_text found = { 0 };
    struct ggscope_stored_request requests[8] = { 0 };
    uint64_t count = 0;
    memset(&sequences, 0, sizeof sequences);
    for (const char *at = batches; at; at = strchr(at, '|') ? strchr(at, '|') + 1 : NULL) {
        add_batch(&sequences, at, has_positions);
        for (size_t i = 0; i < sequences.active_count; i++) {
            struct ggscope_stored_request *request = &sequences.items[i].request;
            request->number = request->number ? request->number : ++count;
            requests[request->number - 1] = *request;
        }
    }
    for (const struct ggscope_stored_request *each = requests; each < requests + count; each++)
        ggscope_text_printf(&found, "%s%u+%u+%u", found.size ? " " : "", each->first_position, each->prompt_tokens,
                            each->generation_tokens);
    assert_string_equal(ggscope_text_string(&found), expected);
    ggscope_text_free(&found);
}

static void requests_follow_positions(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        { "0-9!|10!|11!", "0+10+2" },
        { "0-7|8!|9!", "0+9+1" },                          /* a prompt's last batch has one token */
        { "0!|1!|0!|1!", "0+0+2 0+0+2" },                  /* a benchmark of generation */
        { "0-9!|10!|11-14!|15!", "0+10+1 11+4+1" },        /* the next turn of a chat */
        { "0-9!|10!|9!|10!|11!", "0+10+1 9+1+2" },         /* the same prompt again, from the cache */
        { "0-9!|10! 0-4!|11! 5!|6!", "0+10+2 0+5+2" },     /* one joins while the other generates */
        { "0-9! 0-10!|10! 11!|11! 12!", "0+10+2 0+11+2" }, /* neighbouring positions */
        { "0-4! 0-4!|5! 5!|6! 6!|7!", "0+5+3 0+5+2" },     /* equal positions */
        { "0-4!|0-9!", "0+5+0 0+10+0" },                   /* a prompt passes where another ended */
        { "0-6*|0-9*|10-19*", "0+7+0 0+20+0" },            /* embeddings or perplexity */
        { "0-9!|10-13*|14!", "0+10+5" },                   /* a draft is checked */
        { "0-9!|10! 0|1-4!", "0+10+1 0+5+0" },             /* a batch is cut into equal parts */
    };
    for (size_t i = 0; i < GGSCOPE_COUNT(rows); i++)
        assert_requests(rows[i][0], true, rows[i][1]);
    assert_requests("0-7|8-9!|10!|0-3!|4!", false, "0+10+1 11+4+1");
}

static void more_requests_than_there_is_room_for_keep_the_totals(void **state)
{
    (void)state;
    static struct ggscope_sequences sequences;
    struct ggscope_text text = { 0 };
    for (int i = 0; i < 300; i++)
        ggscope_text_add(&text, "0-2! ");
    for (int round = 0; round < 2; round++) {
        add_batch(&sequences, text.data, true);
        assert_int_equal(sequences.prompt_tokens, 900);
        assert_int_equal(sequences.count, GGSCOPE_MOST_SEQUENCES);
    }
    ggscope_text_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(requests_follow_positions),
        cmocka_unit_test(more_requests_than_there_is_room_for_keep_the_totals),
    };
    return HARNESS_RUN(tests);
}
