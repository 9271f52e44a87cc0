/* Deciding whether one convolution is swapped. Every doubt leaves it alone. */
#include "tracer/clients/apply/apply.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/array.h"
#include "tune/convolution.h"

#define FEATURES (GGSCOPE_FEATURE_LAYOUT | GGSCOPE_FEATURE_BACKENDS | GGSCOPE_FEATURE_SUPPORT | GGSCOPE_FEATURE_BUFFERS)
#define NO_SETTING UINT32_MAX
#define TRAINED_DEPTH 16

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Under the lock: */
static struct ggscope_ggml ggml;
static struct ggscope_embedded *bound; /* the first that built a convolution */
static bool is_usable, is_training;
static struct known_device {
    struct ggml_backend_device *device;
    uint32_t setting;
} known_devices[32];

static void after_fork(void)
{
    pthread_mutex_init(&lock, NULL);
}

static bool bind_to(struct ggscope_embedded *embedded)
{
    struct ggscope_error err;

    if (bound && bound != embedded)
        ggscope_apply_note("a process has more than one ggml, and only the first that built a convolution is changed");
    if (bound)
        return is_usable && bound == embedded;
    bound = embedded;
    pthread_atfork(NULL, NULL, after_fork);
    if (ggscope_ggml_bind(&ggml, ggscope_embedded_resolve, embedded, &err) != GGSCOPE_OK ||
        ggscope_ggml_require(&ggml, FEATURES, "swapping", &err) != GGSCOPE_OK)
        ggscope_apply_note("%s", err.message);
    else if (!ggml.init || !ggml.free)
        ggscope_apply_note("this ggml has no ggml_init or ggml_free, which swapping needs");
    else
        is_usable = true;
    return is_usable;
}

static bool has_direct(int axes)
{
    if (axes == 3 || ggml.conv_2d_direct)
        return true;
    ggscope_apply_note("this ggml has no ggml_conv_2d_direct: it is older than that, or the linker dropped it, which "
                       "-Wl,-u,ggml_conv_2d_direct prevents");
    return false;
}

/* Gradients pass through frozen layers too, so after the first parameter nothing is swapped. */
static void notice_parameters(const struct ggml_tensor *tensor)
{
    for (int depth = 0; tensor && depth < TRAINED_DEPTH; depth++, tensor = tensor->src[0])
        is_training |= (tensor->flags | (tensor->src[1] ? tensor->src[1]->flags : 0)) & GGSCOPE_FLAG_PARAM;
}

static bool describe(const struct ggscope_convolution *call, struct ggscope_tune_shape *shape)
{
    const struct ggml_tensor *kernel = call->kernel, *input = call->input;
    bool fits = call->axes == 2
                    ? kernel->ne[2] == input->ne[2]
                    : call->channels > 0 && kernel->ne[3] % call->channels == 0 && input->ne[3] % call->channels == 0;

    ggscope_shape_init(shape, call->axes == 2 ? &ggscope_family_conv2d : &ggscope_family_conv3d);
    return fits && input->type == GGSCOPE_TYPE_F32 && ggml.is_contiguous(input) && ggml.is_contiguous(kernel) &&
           ggscope_conv_describe(shape, call->axes, ggml.type_name(kernel->type), kernel->ne, input->ne, call->channels,
                                 call->params);
}

static uint32_t find_setting(struct ggml_backend_device *device)
{
    struct ggscope_setting setting;
    bool is_software;

    ggscope_setting_read(&ggml, device, 0, 0, &setting, &is_software);
    for (uint32_t i = 0; i < ggscope_applied->setting_count; i++) {
        if (ggscope_setting_equals(&ggscope_applied_settings(ggscope_applied)[i], &setting))
            return i;
    }
    return NO_SETTING;
}

static uint32_t setting_of(struct ggml_backend_device *device)
{
    for (struct known_device *known = known_devices; known < known_devices + GGSCOPE_COUNT(known_devices); known++) {
        if (!known->device)
            *known = (struct known_device){ device, find_setting(device) };
        if (known->device == device)
            return known->setting;
    }
    return NO_SETTING;
}

/* From any of a shape's choices, the one for this setting, or NULL. */
static struct ggscope_applied_choice *choice_for(struct ggscope_applied_choice *any, uint32_t setting)
{
    struct ggscope_applied_choice *first = ggscope_applied->choices, *choice = any;

    while (choice > first && ggscope_applied_compare(choice - 1, any) == 0)
        choice--;
    for (; choice < first + ggscope_applied->choice_count && ggscope_applied_compare(choice, any) == 0; choice++) {
        if (choice->setting == setting)
            return choice;
    }
    return NULL;
}

static struct ggml_tensor *build_direct(const struct ggscope_convolution *call, const struct ggscope_tune_shape *shape,
                                        struct ggml_context *context)
{
    const struct ggscope_problem problem = { &ggml, shape, { call->kernel, call->input }, 0 };

    return ggscope_shape_family(shape)->build(&problem, context, GGSCOPE_ON).result;
}

/* In a context of our own, since the program's may have room for im2col's tensors and no more. */
static bool is_accepted(const struct ggscope_convolution *call, const struct ggscope_tune_shape *shape,
                        struct ggml_backend_device *device)
{
    struct ggml_context *scratch = ggml.init((struct ggml_init_params){ 2 * ggml.tensor_overhead(), NULL, true });
    const struct ggml_tensor *direct = scratch ? build_direct(call, shape, scratch) : NULL;
    bool accepts = direct && ggml.backend_dev_supports_op(device, direct);

    if (scratch)
        ggml.free(scratch);
    return accepts;
}

static enum ggscope_swap decide(const struct ggscope_convolution *call, struct ggscope_tune_shape *shape)
{
    if (!bind_to(call->embedded) || !has_direct(call->axes))
        return GGSCOPE_SWAP_OUT_OF_REACH;
    notice_parameters(call->kernel);
    notice_parameters(call->input);
    if (is_training)
        return GGSCOPE_SWAP_TRAINING;
    if (!describe(call, shape))
        return GGSCOPE_SWAP_LAYOUT;

    struct ggscope_applied_choice *choice = bsearch(shape, ggscope_applied->choices, ggscope_applied->choice_count,
                                                    sizeof *choice, ggscope_applied_compare);
    if (!choice)
        return GGSCOPE_SWAP_NOT_TUNED;
    struct ggml_backend_device *device = ggscope_apply_device(&ggml, bound, call->kernel);
    if (!device)
        return GGSCOPE_SWAP_DEVICE_UNKNOWN;
    if (!(choice = choice_for(choice, setting_of(device))))
        return GGSCOPE_SWAP_OTHER_SETTING;
    if (choice->swap != GGSCOPE_SWAP_MADE)
        return choice->swap == GGSCOPE_SWAP_DISPUTED ? GGSCOPE_SWAP_DISPUTED : GGSCOPE_SWAP_NOT_CHOSEN;
    if (!is_accepted(call, shape, device))
        return GGSCOPE_SWAP_REFUSED;
    choice->was_swapped = true;
    return GGSCOPE_SWAP_MADE;
}

struct ggml_tensor *ggscope_apply_swap(const struct ggscope_convolution *call)
{
    struct ggscope_tune_shape shape;
    int saved_errno = errno;

    pthread_mutex_lock(&lock);
    enum ggscope_swap swap = decide(call, &shape);
    pthread_mutex_unlock(&lock);
    ggscope_applied->counts[swap]++;
    errno = saved_errno;
    return swap == GGSCOPE_SWAP_MADE ? build_direct(call, &shape, call->context) : NULL;
}
