#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "cli/client/client.h"
#include "cli/client/commands.h"
#include "cli/client/mounts.h"
#include "cli/client/output.h"
#include "cli/client/usage.h"
#include "lakemount/base/file.h"
#include "lakemount/base/text.h"

enum {
    PIPE_BYTES = 1 << 20
};

struct cat_options {
    const char *format;
    const char *columns;
    const char *limit;
    bool no_header;
};

static enum lm_code write_out(G_GNUC_UNUSED void *context, const void *bytes, size_t size,
                              struct lm_error *err)
{
    return lm_write_all(STDOUT_FILENO, bytes, size)
               ? LM_OK
               : lm_fail_errno(err, errno, "can't write to standard output");
}

static enum lm_code print_rows(const char *path, const struct cat_options *options,
                               struct lm_error *err)
{
    int64_t limit = -1;
    if (options->limit && (!lm_parse_int64(options->limit, &limit) || limit < 0))
        return lm_fail(err, LM_INVALID, "--limit takes a number of rows, not \"%s\"",
                       options->limit);
    LM_SCOPED_PLACE struct lm_place place = {0};
    LM_TRY(lm_place_find_version(path, &place, err));
    /* A path in rows/tsv/ is printed as TSV, unless --format says otherwise. */
    const char *format = lm_text_equal(place.format, "parquet") ? NULL : place.format;
    g_autoptr(cJSON) request = lm_place_name(&place, lm_client_request("rows"));
    lm_json_set_string(request, "within", place.within);
    lm_json_set_string(request, "format", options->format ? options->format : format);
    lm_json_set_string(request, "columns", options->columns);
    lm_json_set_int(request, "limit", limit);
    cJSON_AddBoolToObject(request, "header", !options->no_header);

    LM_SCOPED_FD int fd = -1;
    LM_TRY(lm_client_open(place.mountpoint, &fd, err));
    /* A larger pipe means fewer switches between us and its reader. */
    fcntl(STDOUT_FILENO, F_SETPIPE_SZ, PIPE_BYTES);
    for (bool more = true; more;) {
        g_autoptr(cJSON) answer = NULL;
        LM_TRY(lm_client_ask_body(fd, request, (struct lm_byte_sink){.write = write_out}, &answer,
                                  err));
        more = lm_client_turn_page(request, answer);
    }
    return LM_OK;
}

int lm_command_cat(int argc, char **argv)
{
    struct cat_options chosen = {0};
    const struct lm_option options[] = {
        {"--format", 'f', "F", "csv (the default), tsv, jsonl or excel", .value = &chosen.format},
        {"--columns", 'c', "A,B", "Only these columns, in this order", .value = &chosen.columns},
        {"--limit", 'n', "N", "Only the first N rows", .value = &chosen.limit},
        {"--no-header", .help = "Leave out the line of column names", .flag = &chosen.no_header},
        {0},
    };
    const struct lm_usage usage = {
        .name = "cat",
        .operands = "VERSION",
        .description =
            "Print the rows of a version, or of a directory in it, as an engine's SELECT * gives "
            "them.\nIt starts at once, has no size limit, and fetches only what it needs. A "
            "version "
            "is a\ndataset, its current, snapshots/ID, refs/NAME or at/TIME, or DATASET@ID.\n",
        .exit_statuses = "  0  every row was printed\n"
                         "  2  the rows could not be read, and any output is incomplete\n",
        .examples = "  cd /mnt/lake/sales.orders\n"
                    "  lakemount cat current --limit 10\n"
                    "  lakemount cat at/2026-09-01/region=EU --columns id,amount --format tsv\n",
        .options = options,
        .min_operands = 1,
        .max_operands = 1,
    };
    int status = 0;
    g_autofree char **operands = lm_usage_parse(&usage, argc, argv, &status);
    if (!operands)
        return status;
    struct lm_error err;
    return print_rows(operands[0], &chosen, &err) == LM_OK ? LM_EXIT_OK : lm_trouble(&err, false);
}
