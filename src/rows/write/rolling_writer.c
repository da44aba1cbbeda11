#include "rows/write/rolling_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "lakemount/base/file.h"
#include "lakemount/base/properties.h"
#include "lakemount/base/text.h"
#include "lakemount/base/thread.h"
#include "lakemount/iceberg/datafile/placement.h"

enum {
    DEFAULT_TARGET_BYTES = 512 << 20
};

static enum lm_code read_size(GHashTable *properties, const char *key, int64_t *size,
                              struct lm_error *err)
{
    const char *text = lm_properties_get(properties, key);
    if (text && (!lm_parse_int64(text, size) || *size <= 0))
        return lm_fail(err, LM_INVALID,
                       "the table's property %s is \"%s\"; set it to a number of bytes", key, text);
    return LM_OK;
}

/* Some engines can't read LZ4 or Brotli, so a table that asks for those gets zstd. */
static void choose_codec(GHashTable *properties, struct lm_parquet_options *options)
{
    static const struct {
        const char *name;
        enum lm_codec codec;
    } codecs[] = {{"zstd", LM_CODEC_ZSTD},
                  {"snappy", LM_CODEC_SNAPPY},
                  {"gzip", LM_CODEC_GZIP},
                  {"uncompressed", LM_CODEC_NONE},
                  {"none", LM_CODEC_NONE}};
    const char *name = lm_properties_get(properties, "write.parquet.compression-codec");
    const char *level_text = lm_properties_get(properties, "write.parquet.compression-level");
    int64_t level = 0;
    options->codec = LM_CODEC_ZSTD;
    for (size_t i = 0; i < G_N_ELEMENTS(codecs); i++) {
        if (g_ascii_strcasecmp(name ? name : "zstd", codecs[i].name) != 0)
            continue;
        options->codec = codecs[i].codec;
        if (level_text && lm_parse_int64(level_text, &level))
            options->level = (int)CLAMP(level, 0, INT8_MAX);
    }
}

enum lm_code lm_rolling_settings_read(const struct lm_data_writer_options *options,
                                      size_t row_group_bytes, struct lm_rolling_settings *settings,
                                      struct lm_error *err)
{
    int64_t target = DEFAULT_TARGET_BYTES;
    int64_t row_group = (int64_t)row_group_bytes;
    LM_TRY(read_size(options->properties, "write.target-file-size-bytes", &target, err));
    LM_TRY(read_size(options->properties, "write.parquet.row-group-size-bytes", &row_group, err));
    *settings = (struct lm_rolling_settings){
        .table = *options,
        .parquet = {.columns = options->columns,
                    .row_group_bytes = MIN(row_group_bytes, (size_t)MIN(row_group, target))},
        .target_bytes = (uint64_t)target,
        .directory_fd = open(options->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    choose_codec(options->properties, &settings->parquet);
    return settings->directory_fd >= 0
               ? LM_OK
               : lm_fail_errno(err, errno, "can't open %s", options->directory);
}

static struct lm_new_file *last_file(const struct lm_rolling_writer *rolling)
{
    return &g_array_index(rolling->files, struct lm_new_file, rolling->files->len - 1);
}

static enum lm_code write_bytes(void *context, const void *bytes, size_t size, struct lm_error *err)
{
    struct lm_rolling_writer *rolling = context;
    last_file(rolling)->size += (int64_t)size;
    if (lm_write_all(rolling->fd, bytes, size))
        return LM_OK;
    return lm_fail_errno(err, errno, "can't write a data file in %s",
                         rolling->settings->table.directory);
}

static enum lm_code start_file(struct lm_rolling_writer *rolling, struct lm_error *err)
{
    const struct lm_rolling_settings *settings = rolling->settings;
    if (!rolling->files)
        rolling->files = g_array_new(false, false, sizeof(struct lm_new_file));
    g_autofree char *name = g_strdup_printf("%s-%05zu-%u.parquet", settings->table.prefix,
                                            rolling->partition, rolling->files->len);
    rolling->fd =
        openat(settings->directory_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (rolling->fd < 0)
        return lm_fail_errno(err, errno, "can't make %s in %s", name, settings->table.directory);
    struct lm_new_file file = {.location = g_steal_pointer(&name), .format = LM_FORMAT_PARQUET};
    g_array_append_val(rolling->files, file);
    enum lm_code code = lm_parquet_writer_new(
        &settings->parquet, (struct lm_byte_sink){write_bytes, rolling}, &rolling->writer, err);
    if (code != LM_OK)
        close(rolling->fd);
    return code;
}

enum lm_code lm_rolling_writer_finish(struct lm_rolling_writer *rolling, struct lm_error *err)
{
    if (!rolling->writer)
        return LM_OK;
    LM_TRY(lm_parquet_writer_finish(rolling->writer, err));
    g_clear_pointer(&rolling->writer, lm_parquet_writer_free);
    if (close(rolling->fd) != 0)
        return lm_fail_errno(err, errno, "can't write a data file in %s",
                             rolling->settings->table.directory);
    const struct lm_data_writer_options *table = &rolling->settings->table;
    struct lm_new_file *file = last_file(rolling);
    return lm_collect_written_metrics(
        rolling->settings->directory_fd, file->location, table->columns,
        &(struct lm_metrics_sink){table->properties, table->metrics}, file, err);
}

enum lm_code lm_rolling_writer_add(void *rolling, const struct lm_vector *batch,
                                   struct lm_error *err)
{
    struct lm_rolling_writer *self = rolling;
    if (lm_cancelled())
        return lm_fail(err, LM_CANCELLED, "interrupted while writing data files");
    if (!self->writer)
        LM_TRY(start_file(self, err));
    LM_TRY(lm_parquet_writer_add(self->writer, batch, err));
    bool is_full = lm_parquet_writer_size(self->writer) >= self->settings->target_bytes;
    return is_full ? lm_rolling_writer_finish(self, err) : LM_OK;
}

void lm_rolling_writer_clear(struct lm_rolling_writer *rolling)
{
    if (rolling->writer)
        close(rolling->fd);
    lm_parquet_writer_free(rolling->writer);
    for (size_t i = 0; rolling->files && i < rolling->files->len; i++) {
        struct lm_new_file *file = &g_array_index(rolling->files, struct lm_new_file, i);
        unlinkat(rolling->settings->directory_fd, file->location, 0);
        lm_new_file_clear(file);
    }
    g_clear_pointer(&rolling->files, g_array_unref);
}
