#include "reference/projection.h"

#include "base/hash.h"
#include "reference/state.h"
#include "reference/threads.h"
#include "reference/vector.h"

#include <pthread.h>
#include <stdlib.h>

/* Elements read at once, and the period of the coefficients. A multiple of every block. */
#define CHUNK 1024
#define BUCKETS 1024
#define LEAST_SHARED_ELEMENTS (4 << 20)

/* Signs alone would let two equal errors cancel. The sums come out about as large as their terms. */
static void draw_coefficients(uint64_t seed, int64_t count, float *out)
{
    for (int64_t i = 0; i < ggscope_min(count, CHUNK); i++) {
        double fraction = 2 * ggscope_random_fraction(&seed) - 1;
        out[i] = (float)((copysign(0.7, fraction) + 0.6 * fraction) / sqrt(GGSCOPE_CHECKSUM_WIDTH));
    }
}

static void read_flat(struct ggscope_tensor *tensor, int64_t place, int64_t count, float *out)
{
    int64_t at[4];
    ggscope_tensor_locate(tensor, place, at);
    ggscope_tensor_floats(tensor, at, count, out);
}

static void project_elements(struct ggscope_tensor *tensor, int64_t place, int64_t count, const float *coefficients,
                             float *out)
{
    for (int64_t first = 0; first < count; first += CHUNK) {
        float values[CHUNK];
        int64_t taken = ggscope_min(count - first, CHUNK);
        read_flat(tensor, place + first, taken, values);
        for (int64_t i = 0; i < taken; i += GGSCOPE_CHECKSUM_WIDTH)
            *out++ = ggscope_dot_floats(values + i, coefficients + i, ggscope_min(taken - i, GGSCOPE_CHECKSUM_WIDTH));
    }
}

static void add_filter(struct ggscope_tensor *tensor, int64_t place, int64_t size, float coefficient, float *sums)
{
    for (int64_t first = 0; first < size; first += CHUNK) {
        float values[CHUNK];
        int64_t taken = ggscope_min(size - first, CHUNK);
        read_flat(tensor, place + first, taken, values);
        ggscope_add_scaled_floats(sums + first, values, coefficient, taken);
    }
}

static size_t projected_count(const struct ggscope_projection *projection)
{
    return (size_t)(projection->inner * ggscope_projection_groups(projection->count) * projection->outer);
}

struct summing {
    const struct ggscope_tensor *tensor;
    const struct ggscope_projection *projection;
    float coefficients[CHUNK];
    float *result;
};

/* Groups are numbered through all runs. */
static void sum_groups(void *context, int share, size_t first, size_t end)
{
    (void)share;
    const struct summing *summing = context;
    struct ggscope_tensor tensor = *summing->tensor;
    const int64_t inner = summing->projection->inner;
    const int64_t count = summing->projection->count;
    const int64_t groups = ggscope_projection_groups(count);
    for (int64_t group = (int64_t)first; group < (int64_t)end; group++) {
        int64_t start = group % groups * GGSCOPE_CHECKSUM_WIDTH;
        for (int64_t i = start; i < ggscope_min(start + GGSCOPE_CHECKSUM_WIDTH, count); i++)
            add_filter(&tensor, (group / groups * count + i) * inner, inner, summing->coefficients[i % CHUNK],
                       summing->result + group * inner);
    }
}

float *ggscope_project(struct ggscope_tensor *tensor, const struct ggscope_projection *projection)
{
    const int64_t count = projection->count;
    const int64_t groups = ggscope_projection_groups(count);
    struct summing summing = { tensor, projection, .result = calloc(projected_count(projection) + 1, sizeof(float)) };
    draw_coefficients(projection->seed, count, summing.coefficients);
    bool is_shared = !tensor->pages && ggscope_tensor_elements(tensor) >= LEAST_SHARED_ELEMENTS;
    if (summing.result && projection->inner > 1)
        ggscope_share_work(is_shared ? projection->thread_count : 1, (size_t)(groups * projection->outer), sum_groups,
                           &summing);
    for (int64_t run = 0; summing.result && projection->inner == 1 && run < projection->outer; run++)
        project_elements(tensor, run * count, count, summing.coefficients, summing.result + run * groups);
    return summing.result;
}

/* Never changed or freed while its store lives, so it is read without the lock. */
struct entry {
    struct entry *next;
    uint64_t key;
    struct ggscope_layout layout;
    struct ggscope_projection projection;
    uint16_t halves[];
};

struct ggscope_checksums {
    pthread_mutex_t lock;
    struct entry *buckets[BUCKETS];
};

struct ggscope_checksums *ggscope_checksums_new(void)
{
    struct ggscope_checksums *checksums = calloc(1, sizeof *checksums);
    if (checksums)
        pthread_mutex_init(&checksums->lock, NULL);
    return checksums;
}

void ggscope_checksums_free(struct ggscope_checksums *checksums)
{
    if (!checksums)
        return;
    for (size_t i = 0; i < BUCKETS; i++) {
        for (struct entry *entry = checksums->buckets[i], *next; entry; entry = next) {
            next = entry->next;
            free(entry);
        }
    }
    pthread_mutex_destroy(&checksums->lock);
    free(checksums);
}

static struct entry *find(struct entry *entry, uint64_t key, const struct ggscope_layout *layout,
                          const struct ggscope_projection *projection)
{
    for (; entry; entry = entry->next)
        if (entry->key == key && memcmp(&entry->layout, layout, offsetof(struct ggscope_layout, storage)) == 0 &&
            entry->projection.inner == projection->inner && entry->projection.count == projection->count)
            break;
    return entry;
}

static struct entry *make_entry(struct ggscope_tensor *tensor, const struct ggscope_projection *projection)
{
    static const struct ggscope_type f16 = { .encoding = GGSCOPE_F16, .block = 1, .size = sizeof(uint16_t) };
    size_t count = projected_count(projection);
    float *sums = ggscope_project(tensor, projection);
    struct entry *entry = sums ? malloc(sizeof *entry + count * sizeof *entry->halves) : NULL;
    for (size_t i = 0; entry && i < count; i++)
        ggscope_type_encode(&f16, &(double){ sums[i] }, 1, (char *)&entry->halves[i]);
    free(sums);
    return entry;
}

const void *ggscope_project_constant(struct ggscope_checksums *checksums, uint64_t key,
                                     const struct ggscope_layout *layout, struct ggscope_tensor *tensor,
                                     struct ggscope_projection *projection)
{
    struct entry **bucket = &checksums->buckets[ggscope_hash(&key, sizeof key, 0) % BUCKETS];
    pthread_mutex_lock(&checksums->lock);
    struct entry *entry = find(*bucket, key, layout, projection);
    pthread_mutex_unlock(&checksums->lock);
    if (!entry) {
        struct entry *made = make_entry(tensor, projection);
        if (!made)
            return NULL;
        made->key = key;
        made->layout = *layout;
        made->projection = *projection;
        pthread_mutex_lock(&checksums->lock);
        /* Another thread may have been quicker. */
        if (!(entry = find(*bucket, key, layout, projection))) {
            made->next = *bucket;
            *bucket = entry = made;
            made = NULL;
        }
        pthread_mutex_unlock(&checksums->lock);
        free(made);
    }
    projection->seed = entry->projection.seed;
    return entry->halves;
}
