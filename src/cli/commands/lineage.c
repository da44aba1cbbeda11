#include <stdio.h>

#include "cli/client/client.h"
#include "cli/client/commands.h"
#include "cli/client/mounts.h"
#include "cli/client/output.h"
#include "cli/client/usage.h"
#include "lakemount/base/text.h"
#include "lakemount/query/history.h"

enum {
    MAX_NODES = 100000,
    MAX_INDENT = 32,
};

/* Each node is a JSON object, as --json prints it. */
struct graph {
    cJSON *nodes;        /* in the order of discovery; the first is the root */
    GHashTable *by_name; /* borrows from nodes */
    GPtrArray *mountpoints;
    bool complete;
};

static void graph_clear(struct graph *graph)
{
    g_hash_table_unref(graph->by_name);
    g_ptr_array_unref(graph->mountpoints);
    cJSON_Delete(graph->nodes);
}

static void add_node(struct graph *graph, const char *name)
{
    if (g_hash_table_contains(graph->by_name, name))
        return;
    cJSON *node = lm_json_append_object(graph->nodes);
    lm_json_set_string(node, "name", name);
    lm_json_set_string(node, "kind", lm_input_snapshot(name) ? "snapshot" : "source");
    lm_json_set(node, "inputs", cJSON_CreateArray());
    g_hash_table_insert(graph->by_name, (char *)lm_json_string(node, "name"), node);
}

static cJSON *add_edge(struct graph *graph, cJSON *node, const char *name, const char *via,
                       GHashTable *linked)
{
    if (g_hash_table_add(linked, g_strdup(name))) {
        cJSON *edge = lm_json_append_object(lm_json_get(node, "inputs"));
        lm_json_set_string(edge, "name", name);
        lm_json_set_string(edge, "via", via);
        add_node(graph, name);
    }
    return g_hash_table_lookup(graph->by_name, name);
}

/* via is the id of version if that is an earlier one, and else NULL. */
static void add_edges(struct graph *graph, cJSON *node, const cJSON *version, const char *via,
                      GHashTable *linked)
{
    for (const cJSON *input = lm_json_first(version, "inputs"); input; input = input->next) {
        if (cJSON_IsString(input))
            add_edge(graph, node, input->valuestring, via, linked);
    }
    /* Each night's file may have the same name, so its hash is part of the node's. */
    for (const cJSON *source = lm_json_first(version, "sources"); source; source = source->next) {
        const char *file = lm_json_string(source, "name") ?: "";
        const char *sha256 = lm_json_string(source, "sha256") ?: "";
        int64_t size = lm_json_int(source, "size", 0);
        g_autofree char *name =
            g_strdup_printf("%s (%" G_GINT64_FORMAT " bytes, sha256 %s)", file, size, sha256);
        cJSON *added = add_edge(graph, node, name, via, linked);
        lm_json_set_string(added, "file", file);
        lm_json_set_int(added, "size", size);
        lm_json_set_string(added, "sha256", sha256);
    }
}

static void fill_node(struct graph *graph, cJSON *node, const cJSON *answer)
{
    static const char *const keys[] = {"time", "operation", "author", "message", "code"};
    const cJSON *snapshot = lm_json_get(answer, "snapshot");
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
        lm_json_set_string(node, keys[i], lm_json_string(snapshot, keys[i]));
    lm_json_set_string(node, "expired_parent", lm_json_string(answer, "expired_parent"));
    g_autoptr(GHashTable) linked = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    add_edges(graph, node, snapshot, NULL, linked);
    for (const cJSON *earlier = lm_json_first(answer, "earlier"); earlier;
         earlier = earlier->next) {
        add_edges(graph, node, earlier, lm_json_string(earlier, "id"), linked);
    }
}

/* Asks each mount in turn, and reports what the first one said. */
static enum lm_code expand(struct graph *graph, cJSON *node, struct lm_error *err)
{
    const char *name = lm_json_string(node, "name");
    const char *id = lm_input_snapshot(name);
    if (!id)
        return LM_OK;
    g_autofree char *dataset = g_strndup(name, id - 1 - name);
    struct lm_place place = {.dataset = dataset, .snapshot = (char *)id};
    g_autoptr(cJSON) request = lm_place_name(&place, lm_client_request("lineage"));
    lm_place_name(&place, node);
    struct lm_error later;
    for (guint i = 0; i < graph->mountpoints->len; i++) {
        g_autoptr(cJSON) answer = NULL;
        if (lm_client_ask_once(graph->mountpoints->pdata[i], request, &answer,
                               i == 0 ? err : &later) == LM_OK) {
            fill_node(graph, node, answer);
            return LM_OK;
        }
    }
    return err->code;
}

static enum lm_code walk(struct graph *graph, const char *path, struct lm_error *err)
{
    LM_SCOPED_PLACE struct lm_place place = {0};
    LM_TRY(lm_place_find_version(path, &place, err));
    if (!place.snapshot)
        return lm_fail(err, LM_NOT_FOUND, "%s has no version yet", place.dataset);
    g_autofree char *root = g_strconcat(place.dataset, "@", place.snapshot, NULL);
    add_node(graph, root);
    g_ptr_array_add(graph->mountpoints, g_strdup(place.mountpoint));
    LM_TRY(expand(graph, graph->nodes->child, err));

    GPtrArray *others = NULL;
    if (lm_mounts_choose(NULL, &others, err) == LM_OK)
        g_ptr_array_extend_and_steal(graph->mountpoints, others);
    for (cJSON *node = graph->nodes->child->next; node; node = node->next) {
        if (g_hash_table_size(graph->by_name) > MAX_NODES)
            return lm_fail(err, LM_UNSUPPORTED, "%s has more than %d ancestors", root, MAX_NODES);
        if (expand(graph, node, err) != LM_OK) {
            lm_json_set_string(node, "error", err->text);
            graph->complete = false;
        }
    }
    return LM_OK;
}

static void append_field(GString *text, const char *before, const char *value, const char *after)
{
    if (value)
        g_string_append_printf(text, "%s%s%s", before, value, after);
}

static void print_node(const cJSON *node, const char *via, int depth, bool repeated)
{
    g_autoptr(GString) line = g_string_new(lm_json_string(node, "name"));
    if (repeated) {
        g_string_append(line, "  (as above)");
    } else {
        append_field(line, "  ", lm_json_string(node, "time"), "");
        append_field(line, "  by ", lm_json_string(node, "author"), "");
        append_field(line, "  code=", lm_json_string(node, "code"), "");
        append_field(line, "  \"", lm_json_string(node, "message"), "\"");
        append_field(line, "  (builds on ", lm_json_string(node, "expired_parent"),
                     ", which has expired)");
        append_field(line, "  (not followed: ", lm_json_string(node, "error"), ")");
    }
    append_field(line, "  (through version ", via, ")");
    lm_say("%*s%s", 2 * MIN(depth, MAX_INDENT), "", line->str);
}

/* Depth first, on a stack of our own: a chain of inputs may be very long. */
static void print_tree(const struct graph *graph)
{
    const cJSON *root = graph->nodes->child;
    g_autoptr(GHashTable) shown = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) next_edges = g_ptr_array_new();
    print_node(root, NULL, 0, false);
    g_hash_table_add(shown, (void *)root);
    g_ptr_array_add(next_edges, lm_json_first(root, "inputs"));
    while (next_edges->len > 0) {
        const cJSON *edge = g_ptr_array_steal_index(next_edges, next_edges->len - 1);
        if (!edge)
            continue;
        g_ptr_array_add(next_edges, edge->next);
        cJSON *node = g_hash_table_lookup(graph->by_name, lm_json_string(edge, "name"));
        cJSON *first_edge = lm_json_first(node, "inputs");
        bool repeated = !g_hash_table_add(shown, node) && first_edge;
        print_node(node, lm_json_string(edge, "via"), (int)next_edges->len, repeated);
        if (!repeated)
            g_ptr_array_add(next_edges, first_edge);
    }
}

static char *dot_escape(const char *text)
{
    g_autofree char *printable = lm_text_printable(text ? text : "");
    GString *escaped = g_string_new(printable);
    g_string_replace(escaped, "\\", "\\\\", 0);
    g_string_replace(escaped, "\"", "\\\"", 0);
    return g_string_free(escaped, FALSE);
}

static void print_dot(const struct graph *graph)
{
    puts("digraph lineage {\n  rankdir=LR;");
    for (const cJSON *node = graph->nodes->child; node; node = node->next) {
        g_autofree char *name = dot_escape(lm_json_string(node, "name"));
        g_autofree char *code = dot_escape(lm_json_string(node, "code"));
        printf("  \"%s\" [label=\"%s%s%s\", shape=%s%s];\n", name, name, *code ? "\\ncode=" : "",
               code, lm_json_get(node, "snapshot") ? "box" : "note",
               lm_json_get(node, "error") ? ", style=dashed" : "");
        for (const cJSON *edge = lm_json_first(node, "inputs"); edge; edge = edge->next) {
            g_autofree char *input = dot_escape(lm_json_string(edge, "name"));
            printf("  \"%s\" -> \"%s\"%s;\n", input, name,
                   lm_json_get(edge, "via") ? " [style=dotted]" : "");
        }
    }
    puts("}");
}

static void print_json(const struct graph *graph)
{
    g_autoptr(cJSON) report = cJSON_CreateObject();
    lm_json_set_string(report, "root", lm_json_string(graph->nodes->child, "name"));
    cJSON_AddBoolToObject(report, "complete", graph->complete);
    cJSON_AddItemReferenceToObject(report, "nodes", graph->nodes);
    lm_print_json(report);
}

int lm_command_lineage(int argc, char **argv)
{
    bool json = false;
    bool dot = false;
    const struct lm_option options[] = {
        {"--dot", .help = "Print a graph for Graphviz", .flag = &dot},
        {"--json", .help = "Print JSON, with ids as strings", .flag = &json},
        {0},
    };
    const struct lm_usage usage = {
        .name = "lineage",
        .operands = "SNAPSHOT",
        .description = "Follow a version's recorded inputs, and theirs, back to the source "
                       "deliveries. A dataset\nmeans its current version.\n",
        .exit_statuses = "  0  every input was followed\n"
                         "  1  some have expired, or are in no mount\n"
                         "  2  the version could not be read\n",
        .examples = "  lakemount lineage /mnt/lake/reports.revenue\n"
                    "  lakemount lineage --dot /mnt/lake/reports.revenue | dot -Tsvg > graph.svg\n",
        .options = options,
        .min_operands = 1,
        .max_operands = 1,
    };
    int status = 0;
    g_autofree char **operands = lm_usage_parse(&usage, argc, argv, &status);
    if (!operands)
        return status;
    if (json && dot) {
        lm_complain("lineage: choose one of --dot and --json");
        return LM_EXIT_TROUBLE;
    }

    __attribute__((cleanup(graph_clear))) struct graph graph = {
        .nodes = cJSON_CreateArray(),
        .by_name = g_hash_table_new(g_str_hash, g_str_equal),
        .mountpoints = g_ptr_array_new_with_free_func(g_free),
        .complete = true,
    };
    struct lm_error err;
    if (walk(&graph, operands[0], &err) != LM_OK)
        return lm_trouble(&err, json);
    if (json)
        print_json(&graph);
    else if (dot)
        print_dot(&graph);
    else
        print_tree(&graph);
    return graph.complete ? LM_EXIT_OK : LM_EXIT_FAILURE;
}
