/* Telling a family's uses from their look-alikes among a program's nodes. */
#include "harness.h"

#include <string.h>

#include "tune/family.h"

#define MAX_NODES 16

static struct program {
    struct ggscope_node nodes[MAX_NODES];
    struct ggscope_seen seen[MAX_NODES];
    const struct ggml_tensor *tensors[MAX_NODES];
    size_t count;
} program;

static const struct ggscope_ggml *ggml;
static struct ggml_context *context;

static void start(void)
{
    ggml = &harness_build()->ggml;
    context = harness_context();
    program.count = 0;
}

static struct ggml_tensor *leaf(int type, int64_t a, int64_t b, int64_t c, int64_t d)
{
    return ggml->new_tensor_4d(context, type, a, b, c, d);
}

/* Adds the nodes behind `tensor` that are new, as a trace would hold them. */
static const struct ggscope_node *run(const struct ggml_tensor *tensor, uint64_t runs)
{
    const struct ggscope_node *producers[3] = { NULL };

    tensor = tensor && tensor->view_src ? tensor->view_src : tensor;
    if (!tensor || !tensor->src[0])
        return NULL;
    for (size_t i = 0; i < program.count; i++) {
        if (program.tensors[i] == tensor)
            return &program.nodes[i];
    }
    for (size_t i = 0; i < 3; i++)
        producers[i] = run(tensor->src[i], runs);

    size_t index = program.count++;
    ggscope_node_capture(ggml, tensor, &program.nodes[index]);
    ggscope_node_decode(&program.nodes[index]);
    program.tensors[index] = tensor;
    program.seen[index] = (struct ggscope_seen){ .node = &program.nodes[index], .runs = runs };
    memcpy(program.seen[index].producers, producers, sizeof producers);
    return &program.nodes[index];
}

static void assert_found(const struct ggscope_family *family, const char *expected)
{
    struct ggscope_text found = { 0 };
    char shape[GGSCOPE_SHAPE_TEXT_SIZE];

    for (size_t i = 0; i < program.count; i++) {
        struct ggscope_family_use use = { .runs = program.seen[i].runs, .parts = { &program.seen[i] } };
        ggscope_shape_init(&use.shape, family);
        if (!family->recognise(&program.seen[i], program.seen, program.count, &use))
            continue;
        ggscope_shape_format(&use.shape, shape);
        ggscope_text_printf(&found, "%d %s %s;", (int)use.runs, family->candidates[use.side], shape);
    }
    assert_string_equal(ggscope_text_string(&found), expected);
    ggscope_text_free(&found);
}

static void convolutions_in_either_form(void **state)
{
    (void)state;
    start();
    struct ggml_tensor *kernel = leaf(GGSCOPE_TYPE_F16, 3, 1, 4, 8);
    struct ggml_tensor *input = leaf(GGSCOPE_TYPE_F32, 9, 7, 4, 2);
    run(ggml->conv_2d(context, kernel, input, 2, 1, 0, 0, 1, 1), 3);
    run(ggml->conv_2d_direct(context, kernel, input, 1, 1, 1, 0, 1, 1), 5);
    run(ggml->conv_3d(context, kernel, input, 2, 1, 1, 1, 1, 0, 0, 1, 1, 1), 7);
    run(ggml->conv_3d_direct(context, kernel, input, 1, 1, 1, 1, 0, 1, 1, 1, 1, 1, 2, 8), 9);

    /* A depthwise convolution's two nodes. */
    struct ggml_tensor *filters = leaf(GGSCOPE_TYPE_F16, 3, 3, 1, 6);
    struct ggml_tensor *patches =
        ggml->im2col(context, filters, leaf(GGSCOPE_TYPE_F32, 5, 5, 1, 6), 1, 1, 1, 1, 1, 1, true, GGSCOPE_TYPE_F16);
    run(ggml->mul_mat(context, ggml->reshape_4d(context, filters, 9, 1, 6, 1),
                      ggml->reshape_4d(context, patches, 9, 25, 6, 1)),
        1);

    assert_found(&ggscope_family_conv2d, "3 im2col w=9,h=7,ic=4,oc=8,k=3x1,n=2,stride=2x1,pad=0;"
                                         "5 direct w=9,h=7,ic=4,oc=8,k=3x1,n=2;");
    assert_found(&ggscope_family_conv3d, "7 im2col w=9,h=7,d=4,ic=2,oc=4,k=3x1x4,pad=1x0x0;"
                                         "9 direct w=9,h=7,d=4,ic=1,oc=8,k=3x1x4,n=2;");
    assert_found(&ggscope_family_flash_attn, "");
}

/* With as many keys as the head size, both products have the shape of the scores. */
static void plain_attention_counts_once_with_its_usual_mask(void **state)
{
    (void)state;
    start();
    struct ggml_tensor *v = leaf(GGSCOPE_TYPE_F16, 64, 64, 2, 1);
    struct ggml_tensor *scores =
        ggml->mul_mat(context, leaf(GGSCOPE_TYPE_F16, 64, 64, 2, 1), leaf(GGSCOPE_TYPE_F32, 64, 5, 4, 1));
    run(ggml->mul_mat(context, v, ggml->soft_max_ext(context, scores, NULL, 1, 0)), 100);
    run(ggml->soft_max_ext(context, scores, leaf(GGSCOPE_TYPE_F16, 64, 5, 1, 1), 1, 0), 1);

    /* A router's softmax, which no product follows. */
    struct ggml_tensor *logits =
        ggml->mul_mat(context, leaf(GGSCOPE_TYPE_F16, 64, 8, 1, 1), leaf(GGSCOPE_TYPE_F32, 64, 5, 1, 1));
    run(ggml->soft_max_ext(context, logits, NULL, 1, 0), 100);
    assert_found(&ggscope_family_flash_attn, "100 plain head=64,heads=4,q=5,kv=64,kv_heads=2;");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(convolutions_in_either_form),
        cmocka_unit_test(plain_attention_counts_once_with_its_usual_mask),
    };
    return HARNESS_RUN(tests);
}
