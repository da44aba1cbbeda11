#include "lakemount/aws/xml.h"

#include <expat.h>
#include <string.h>

enum {
    MAX_DEPTH = 16,
    MAX_ELEMENTS = 200000,
};

struct builder {
    XML_Parser parser;
    struct lm_xml *open[MAX_DEPTH];
    struct lm_xml **slot[MAX_DEPTH + 1]; /* where the next element at each depth goes */
    size_t depth;
    size_t elements;
    gboolean refused;
};

static void refuse(struct builder *builder)
{
    builder->refused = TRUE;
    XML_StopParser(builder->parser, XML_FALSE);
}

static void on_start(void *context, const char *name, const char **attributes G_GNUC_UNUSED)
{
    struct builder *builder = context;
    if (builder->depth == MAX_DEPTH || ++builder->elements > MAX_ELEMENTS) {
        refuse(builder);
        return;
    }
    const char *colon = strchr(name, ':');
    struct lm_xml *node = g_new0(struct lm_xml, 1);
    node->name = g_strdup(colon ? colon + 1 : name);
    node->text = g_string_new(NULL);
    *builder->slot[builder->depth] = node;
    builder->slot[builder->depth] = &node->next;
    builder->open[builder->depth++] = node;
    builder->slot[builder->depth] = &node->child;
}

static void on_end(void *context, const char *name G_GNUC_UNUSED)
{
    struct builder *builder = context;
    if (!builder->refused)
        builder->depth--;
}

static void on_text(void *context, const char *text, int length)
{
    struct builder *builder = context;
    if (builder->depth)
        g_string_append_len(builder->open[builder->depth - 1]->text, text, length);
}

static void on_doctype(void *context, const char *name G_GNUC_UNUSED,
                       const char *system_id G_GNUC_UNUSED, const char *public_id G_GNUC_UNUSED,
                       int has_subset G_GNUC_UNUSED)
{
    refuse(context);
}

struct lm_xml *lm_xml_parse(const GString *text)
{
    /* S3 keeps a slow reply alive with spaces, which XML forbids before the declaration. */
    size_t blank = strspn(text->str, " \t\r\n");
    if (text->len == blank || text->len > INT_MAX)
        return NULL;
    struct lm_xml *root = NULL;
    struct builder builder = {.parser = XML_ParserCreate(NULL), .slot = {&root}};
    if (!builder.parser)
        return NULL;
    XML_SetUserData(builder.parser, &builder);
    XML_SetElementHandler(builder.parser, on_start, on_end);
    XML_SetCharacterDataHandler(builder.parser, on_text);
    XML_SetStartDoctypeDeclHandler(builder.parser, on_doctype);
    if (XML_Parse(builder.parser, text->str + blank, (int)(text->len - blank), XML_TRUE) !=
        XML_STATUS_OK)
        g_clear_pointer(&root, lm_xml_free);
    XML_ParserFree(builder.parser);
    return root;
}

void lm_xml_free(struct lm_xml *root)
{
    for (struct lm_xml *node = root, *next; node; node = next) {
        next = node->next;
        lm_xml_free(node->child);
        g_string_free(node->text, TRUE);
        g_free(node->name);
        g_free(node);
    }
}

gboolean lm_xml_is(const struct lm_xml *node, const char *name)
{
    return node && strcmp(node->name, name) == 0;
}

const struct lm_xml *lm_xml_child(const struct lm_xml *node, const char *name)
{
    const struct lm_xml *child = node ? node->child : NULL;
    while (child && !lm_xml_is(child, name))
        child = child->next;
    return child;
}

const char *lm_xml_text(const struct lm_xml *node, const char *name)
{
    const struct lm_xml *child = lm_xml_child(node, name);
    return child && child->text->len ? child->text->str : NULL;
}
