/* Rows of the first partition, which is often the only one, go straight to their file. All others
 * collect in a buffer, which is spilled by partition whenever it fills. At the end each partition
 * is written in one go, so its files are as few as its size allows. */
#include "lakemount/rows/write/data_writer.h"

#include <unistd.h>

#include "lakemount/base/scratch.h"
#include "lakemount/base/thread.h"
#include "rows/write/partitioner.h"
#include "rows/write/rolling_writer.h"
#include "rows/write/spill.h"

enum {
    LEAST_MEMORY = 8 << 20,
    MOST_MEMORY = 256 << 20,
    MEMORY_PER_THREAD = 8 << 20,
    MOST_ROW_GROUP_BYTES = 16 << 20
};

struct partition {
    struct lm_rolling_writer rolling;
    struct lm_batch_link spilled;
    uint32_t first; /* its part of the sorted rows */
    uint32_t count;
};

struct lm_data_writer {
    struct lm_rolling_settings settings;
    size_t memory; /* half is for the buffer, and half for the files under way */
    size_t threads;
    struct lm_partitioner *partitioner;
    GPtrArray *partitions;
    struct lm_batch_spill spill;
    struct lm_vector *buffer;
    GArray *numbers;       /* the partition of each row in the buffer */
    uint32_t *sorted_rows; /* of the buffer, by partition */
    size_t rows_per_batch;
};

static void free_partition(void *pointer)
{
    struct partition *partition = pointer;
    lm_rolling_writer_clear(&partition->rolling);
    g_free(partition);
}

/* The most that a row group may hold while that many files are under way. */
static size_t row_group_share(size_t memory, size_t files)
{
    return MIN(memory / 2 / files / 3, MOST_ROW_GROUP_BYTES);
}

enum lm_code lm_data_writer_new(const struct lm_data_writer_options *options,
                                struct lm_data_writer **writer, struct lm_error *err)
{
    size_t memory =
        (size_t)CLAMP(lm_budget_working_limit(options->budget) / 2, LEAST_MEMORY, MOST_MEMORY);
    struct lm_rolling_settings settings;
    LM_TRY(lm_rolling_settings_read(options, row_group_share(memory, 1), &settings, err));
    g_autoptr(lm_data_writer) made = g_new(struct lm_data_writer, 1);
    *made =
        (struct lm_data_writer){.settings = settings,
                                .memory = memory,
                                .threads = MIN(g_get_num_processors(), memory / MEMORY_PER_THREAD),
                                .partitions = g_ptr_array_new_with_free_func(free_partition),
                                .spill.fd = -1,
                                .buffer = lm_vector_for_field(options->columns, 0),
                                .numbers = g_array_new(false, false, sizeof(uint32_t))};
    made->settings.table.metrics = lm_ref(options->metrics) ?: lm_scratch_buffer_new();
    made->settings.parquet.threads = made->threads;
    lm_budget_charge(options->budget, (int64_t)memory);
    LM_TRY(lm_partitioner_new(options->columns, options->spec, &made->partitioner, err));
    *writer = g_steal_pointer(&made);
    return LM_OK;
}

static struct partition *partition_at(const struct lm_data_writer *writer, size_t number)
{
    return writer->partitions->pdata[number];
}

static void sort_buffer(struct lm_data_writer *writer)
{
    const uint32_t *numbers = (const uint32_t *)writer->numbers->data;
    uint32_t rows = writer->numbers->len;
    for (size_t i = 0; i < writer->partitions->len; i++)
        partition_at(writer, i)->count = 0;
    for (uint32_t row = 0; row < rows; row++)
        partition_at(writer, numbers[row])->count++;
    for (uint32_t i = 0, end = 0; i < writer->partitions->len; i++)
        partition_at(writer, i)->first = end += partition_at(writer, i)->count;
    writer->sorted_rows = g_renew(uint32_t, writer->sorted_rows, rows);
    for (uint32_t row = rows; row-- > 0;)
        writer->sorted_rows[--partition_at(writer, numbers[row])->first] = row;
    size_t row_bytes = lm_vector_plain_size(writer->buffer) / MAX(rows, 1) + 1;
    writer->rows_per_batch = CLAMP(LM_BATCH_BYTES / row_bytes, 1, LM_BATCH_ROWS);
}

/* Moves a partition's rows from the sorted buffer to its file, or to the scratch file. */
static enum lm_code move_rows(struct lm_data_writer *writer, struct partition *partition,
                              bool to_file, struct lm_error *err)
{
    for (size_t done = 0; done < partition->count; done += writer->rows_per_batch) {
        LM_SCOPED struct lm_vector *batch =
            lm_vector_take(writer->buffer, writer->sorted_rows + partition->first + done,
                           MIN(partition->count - done, writer->rows_per_batch));
        LM_TRY(to_file ? lm_rolling_writer_add(&partition->rolling, batch, err)
                       : lm_batch_spill_add(&writer->spill, &partition->spilled, batch, err));
    }
    return LM_OK;
}

static enum lm_code spill_partition(void *context, size_t number, struct lm_error *err)
{
    return move_rows(context, partition_at(context, number), number == 0, err);
}

static enum lm_code spill_buffer(struct lm_data_writer *writer, struct lm_error *err)
{
    if (writer->spill.fd < 0)
        LM_TRY(lm_scratch_open(&writer->spill.fd, err));
    sort_buffer(writer);
    LM_TRY(lm_parallel(writer->partitions->len, writer->threads, spill_partition, writer, err));
    lm_unref(writer->buffer);
    writer->buffer = lm_vector_for_field(writer->settings.table.columns, 0);
    g_array_set_size(writer->numbers, 0);
    return LM_OK;
}

enum lm_code lm_data_writer_add(struct lm_data_writer *writer, const struct lm_vector *batch,
                                struct lm_error *err)
{
    if (lm_cancelled())
        return lm_fail(err, LM_CANCELLED, "interrupted while writing data files");
    if (batch->length == 0)
        return LM_OK;
    g_autofree uint32_t *numbers = g_new(uint32_t, batch->length);
    LM_TRY(lm_partitioner_assign(writer->partitioner, batch, numbers, err));
    while (writer->partitions->len < lm_partitioner_count(writer->partitioner)) {
        struct partition *partition = g_new0(struct partition, 1);
        partition->rolling.settings = &writer->settings;
        partition->rolling.partition = writer->partitions->len;
        g_ptr_array_add(writer->partitions, partition);
    }
    if (writer->partitions->len == 1)
        return lm_rolling_writer_add(&partition_at(writer, 0)->rolling, batch, err);
    g_array_append_vals(writer->numbers, numbers, (guint)batch->length);
    lm_vector_append_all(writer->buffer, batch);
    /* One more batch may double the buffer's arrays. */
    size_t held = lm_vector_memory(writer->buffer) + 2 * sizeof(uint32_t) * writer->numbers->len;
    return 2 * held > writer->memory / 2 ? spill_buffer(writer, err) : LM_OK;
}

static enum lm_code finish_partition(struct lm_data_writer *writer, struct partition *partition,
                                     struct lm_error *err)
{
    LM_TRY(lm_batch_spill_replay(&writer->spill, partition->spilled, writer->settings.table.columns,
                                 lm_rolling_writer_add, &partition->rolling, err));
    LM_TRY(move_rows(writer, partition, true, err));
    return lm_rolling_writer_finish(&partition->rolling, err);
}

static enum lm_code finish_later_partition(void *context, size_t index, struct lm_error *err)
{
    return finish_partition(context, partition_at(context, index + 1), err);
}

static enum lm_code finish_partitions(struct lm_data_writer *writer, struct lm_error *err)
{
    sort_buffer(writer);
    LM_TRY(finish_partition(writer, partition_at(writer, 0), err));
    size_t later = writer->partitions->len - 1;
    if (later == 0)
        return LM_OK;
    size_t width = MIN(writer->threads, later);
    struct lm_parquet_options *parquet = &writer->settings.parquet;
    parquet->threads = writer->threads / width;
    parquet->row_group_bytes =
        MIN(parquet->row_group_bytes, row_group_share(writer->memory, width));
    return lm_parallel(later, width, finish_later_partition, writer, err);
}

enum lm_code lm_data_writer_finish(struct lm_data_writer *writer, GArray **files,
                                   struct lm_error *err)
{
    if (writer->partitions->len > 0)
        LM_TRY(finish_partitions(writer, err));
    *files = g_array_new(false, false, sizeof(struct lm_new_file));
    g_array_set_clear_func(*files, (GDestroyNotify)lm_new_file_clear);
    for (size_t number = 0; number < writer->partitions->len; number++) {
        g_autoptr(GArray) written = g_steal_pointer(&partition_at(writer, number)->rolling.files);
        for (size_t i = 0; i < written->len; i++) {
            struct lm_new_file file = g_array_index(written, struct lm_new_file, i);
            file.partition = lm_partitioner_values(writer->partitioner, number);
            file.partition_count = writer->settings.table.spec->count;
            g_array_append_val(*files, file);
        }
    }
    return LM_OK;
}

void lm_data_writer_free(struct lm_data_writer *writer)
{
    if (!writer)
        return;
    g_ptr_array_unref(writer->partitions);
    lm_partitioner_free(writer->partitioner);
    lm_unref(writer->buffer);
    g_array_unref(writer->numbers);
    g_free(writer->sorted_rows);
    if (writer->spill.fd >= 0)
        close(writer->spill.fd);
    close(writer->settings.directory_fd);
    lm_unref(writer->settings.table.metrics);
    lm_budget_release(writer->settings.table.budget, (int64_t)writer->memory);
    g_free(writer);
}
