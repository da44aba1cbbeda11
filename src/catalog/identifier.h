/* A table's identifier, and its name as a directory of the mount. */
#pragma once

#include <glib.h>

/* An identifier is a string vector: the namespace's levels, then the table. */

/* Writes "%", "/", control characters and stray bytes as %XX, and an empty level as "%". Dots are
 * escaped too. */
char *lm_identifier_escape(const char *level);
/* The name of a table that has only a directory to go by. Dots stay, unless a level would be empty.
 */
char *lm_identifier_of_directory(const char *directory_name);
/* The inverse; NULL if text is not valid. */
char *lm_identifier_unescape(const char *text);
char *lm_identifier_name(char *const *namespace_levels, const char *table);
/* NULL unless name is exactly what lm_identifier_name gives for the result. */
char **lm_identifier_parse(const char *name);
/* The namespace's levels with separator between them. */
char *lm_identifier_namespace(char *const *identifier, const char *separator);
const char *lm_identifier_table(char *const *identifier);
