/* The small XML documents of S3 and STS, as trees. */
#pragma once

#include <glib.h>

struct lm_xml {
    char *name; /* without a namespace prefix */
    GString *text;
    struct lm_xml *child;
    struct lm_xml *next;
};

/* The root, or NULL if text is malformed, has a DTD, or is too deep or has too many elements. */
struct lm_xml *lm_xml_parse(const GString *text);
void lm_xml_free(struct lm_xml *root);

static inline void lm_xml_free_variable(struct lm_xml **root)
{
    lm_xml_free(*root);
}

#define LM_SCOPED_XML __attribute__((cleanup(lm_xml_free_variable)))

/* These accept a NULL node. */
gboolean lm_xml_is(const struct lm_xml *node, const char *name);
const struct lm_xml *lm_xml_child(const struct lm_xml *node, const char *name);
/* The text of the first child with that name; NULL if there is none or it is empty. */
const char *lm_xml_text(const struct lm_xml *node, const char *name);
