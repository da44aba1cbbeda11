/* dump_rows FILE [FORMAT]: prints the rows of a data file, as JSON Lines by default, so that the
 * decoders can be tested without a mount. The file's extension picks the decoder. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "lakemount/base/file.h"
#include "lakemount/format/avro/data_file.h"
#include "lakemount/format/orc/reader.h"
#include "lakemount/format/parquet/reader.h"
#include "lakemount/rows/text.h"

static const struct {
    const char *extension;
    lm_data_file_opener open;
} openers[] = {
    {".parquet", lm_parquet_open},
    {".orc", lm_orc_open},
    {".avro", lm_avro_data_open},
};

static enum lm_code print_batches(struct lm_batch_reader *reader, struct lm_batch_mapper mapper,
                                  void **state, struct lm_error *err)
{
    for (;;) {
        LM_SCOPED struct lm_vector *batch = NULL;
        LM_TRY(reader->next(reader, &batch, err));
        if (!batch)
            return LM_OK;
        struct lm_row_piece piece = {.rows = batch->length};
        LM_TRY(mapper.map(mapper.context, state, batch, &piece, err));
        fwrite(piece.bytes->str, 1, piece.bytes->len, stdout);
        g_string_free(piece.bytes, true);
    }
}

static enum lm_code print_group(struct lm_data_file *file, size_t group,
                                struct lm_batch_mapper mapper, struct lm_error *err)
{
    struct lm_batch_reader *reader = NULL;
    LM_TRY(file->read_group(file, group, file->root, &reader, err));
    void *state = NULL;
    enum lm_code code = print_batches(reader, mapper, &state, err);
    if (state && mapper.free_state)
        mapper.free_state(state);
    reader->free(reader);
    return code;
}

static enum lm_code print_file(const char *path, lm_data_file_opener opener,
                               enum lm_text_format format, struct lm_error *err)
{
    LM_SCOPED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return lm_fail_errno(err, errno, "can't open it");
    LM_SCOPED struct lm_data_file *file = NULL;
    LM_TRY(opener(lm_descriptor_source(&fd), (uint64_t)status.st_size, &file, err));
    struct lm_text_options options = {.format = format, .columns = file->root};
    for (size_t group = 0; group < file->group_count; group++)
        LM_TRY(print_group(file, group, lm_text_mapper(&options), err));
    return LM_OK;
}

int main(int argc, char **argv)
{
    enum lm_text_format format = LM_TEXT_JSONL;
    bool usable = argc == 2 || (argc == 3 && lm_text_format_parse(argv[2], &format));
    for (size_t i = 0; usable && i < G_N_ELEMENTS(openers); i++) {
        struct lm_error err;
        if (!g_str_has_suffix(argv[1], openers[i].extension))
            continue;
        if (print_file(argv[1], openers[i].open, format, &err) == LM_OK)
            return 0;
        fprintf(stderr, "%s: %s\n",
                err.code == LM_CORRUPT       ? "corrupt"
                : err.code == LM_UNSUPPORTED ? "unsupported"
                                             : "failed",
                err.text);
        return 1;
    }
    fputs("usage: dump_rows FILE [FORMAT]\n", stderr);
    return 2;
}
