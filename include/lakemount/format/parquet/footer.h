/* A Parquet file's footer: its schema, row groups and statistics. Numbers are parquet.thrift's. */
#pragma once

#include <glib.h>

#include "lakemount/base/error.h"
#include "lakemount/format/parquet/thrift.h"
#include "lakemount/format/source.h"

enum {
    LM_PARQUET_MAGIC_BYTES = 4,
    LM_PARQUET_TAIL_BYTES = 8,
    LM_PARQUET_MAX_FOOTER = 64 << 20,
    LM_PARQUET_MAX_NODES = 10000,
    LM_PARQUET_MAX_DEPTH = 48,
    LM_PARQUET_MAX_NAME = 1024,
    LM_PARQUET_MAX_PATH = 4096, /* a name with those of the groups above it */
    LM_PARQUET_MAX_CHUNKS = 1000000,
};

enum lm_parquet_physical {
    LM_PARQUET_GROUP = -1,
    LM_PARQUET_BOOLEAN,
    LM_PARQUET_INT32,
    LM_PARQUET_INT64,
    LM_PARQUET_INT96,
    LM_PARQUET_FLOAT,
    LM_PARQUET_DOUBLE,
    LM_PARQUET_BYTES,
    LM_PARQUET_FIXED,
};

enum lm_parquet_repetition {
    LM_PARQUET_REQUIRED,
    LM_PARQUET_OPTIONAL,
    LM_PARQUET_REPEATED
};

/* Old files' converted types are given as these too. */
enum lm_parquet_logical {
    LM_LOGICAL_NONE,
    LM_LOGICAL_STRING,
    LM_LOGICAL_MAP,
    LM_LOGICAL_LIST,
    LM_LOGICAL_ENUM,
    LM_LOGICAL_DECIMAL,
    LM_LOGICAL_DATE,
    LM_LOGICAL_TIME,
    LM_LOGICAL_TIMESTAMP,
    LM_LOGICAL_INTERVAL,
    LM_LOGICAL_INTEGER,
    LM_LOGICAL_NULL,
    LM_LOGICAL_JSON,
    LM_LOGICAL_BSON,
    LM_LOGICAL_UUID,
    LM_LOGICAL_FLOAT16,
    LM_LOGICAL_VARIANT,
    LM_LOGICAL_GEOMETRY,
    LM_LOGICAL_GEOGRAPHY,
    LM_LOGICAL_OTHER,
};

enum lm_parquet_unit {
    LM_MILLIS = 1,
    LM_MICROS,
    LM_NANOS
};

enum lm_parquet_codec {
    LM_PARQUET_UNCOMPRESSED,
    LM_PARQUET_SNAPPY,
    LM_PARQUET_GZIP,
    LM_PARQUET_LZO,
    LM_PARQUET_BROTLI,
    LM_PARQUET_LZ4,
    LM_PARQUET_ZSTD,
    LM_PARQUET_LZ4_RAW,
};

struct lm_parquet_annotation {
    enum lm_parquet_logical kind;
    int precision;
    int scale;
    int bits;
    bool is_unsigned;
    enum lm_parquet_unit unit;
    bool is_utc;
};

/* Nodes lie in depth-first order: a group's first child follows it. */
struct lm_parquet_node {
    char *name; /* valid UTF-8 */
    enum lm_parquet_physical physical;
    int fixed_length;
    enum lm_parquet_repetition repetition;
    struct lm_parquet_annotation logical;
    bool has_id;
    int id;
    int child_count;
    const struct lm_parquet_node *next_sibling;
    size_t leaf;         /* a primitive's place among each row group's chunks */
    bool has_type_order; /* the writer says that it sorted by the logical type */
};

struct lm_parquet_chunk {
    int64_t values;
    int64_t nulls; /* -1 if not recorded */
    int64_t nans;  /* -1 if not recorded */
    int64_t offset;
    int64_t size;
    int64_t dictionary_size; /* from offset to where the data pages are said to start */
    int64_t plain_size;      /* before compression; unchecked */
    int codec;
    uint32_t encodings; /* a bit for each */
    struct lm_thrift_bytes min;
    struct lm_thrift_bytes max;
    bool old_order; /* min and max are the deprecated ones, compared as signed */
    bool said_exact;
    bool said_inexact;
    bool has_nan; /* known only after lm_parquet_find_nans */
};

struct lm_parquet_row_group {
    int64_t rows;
    struct lm_parquet_chunk *chunks; /* one per leaf */
    size_t chunk_count;
};

struct lm_parquet_footer {
    int64_t rows;
    bool rows_unrecorded; /* old writers leave 0, so rows is the sum over the row groups */
    char *created_by;     /* never NULL */
    struct lm_thrift_bytes arrow_schema; /* in base64; empty if there is none */
    struct lm_thrift_bytes pandas;       /* its JSON; empty if there is none */
    struct lm_parquet_node *nodes;       /* the first is the root */
    size_t node_count;
    size_t leaf_count;
    struct lm_parquet_row_group *row_groups;
    size_t row_group_count;
};

/* Gives the length of the footer, which ends where tail starts. head and tail are the file's first
 * and last bytes, and are not read if the file is too short to have both. */
enum lm_code lm_parquet_locate(const uint8_t head[LM_PARQUET_MAGIC_BYTES],
                               const uint8_t tail[LM_PARQUET_TAIL_BYTES], uint64_t file_size,
                               size_t *footer_length, struct lm_error *err);
/* The footer borrows bytes, which lay at footer_offset in the file. Faults are LM_INVALID. */
enum lm_code lm_parquet_parse(const uint8_t *bytes, size_t length, uint64_t footer_offset,
                              struct lm_parquet_footer **footer, struct lm_error *err);
void lm_parquet_footer_free(struct lm_parquet_footer *footer);

/* The bytes of one plain value; 0 for booleans and byte arrays. */
size_t lm_parquet_width(const struct lm_parquet_node *node);
/* Tells source that these chunks are about to be read, in as few ranges as they allow. */
void lm_parquet_expect_chunks(struct lm_byte_source source, const struct lm_parquet_chunk *chunks,
                              size_t count);
/* The ConvertedType that means the same, or -1. */
int lm_parquet_converted_type(const struct lm_parquet_annotation *logical);

/* Checks the shape of footer's nodes, and sets their siblings and leaves. */
enum lm_code lm_parquet_link_schema(struct lm_parquet_footer *footer, struct lm_error *err);
/* For lm_parquet_parse: reads the list of schema elements into footer. */
enum lm_code lm_parquet_read_schema(struct lm_thrift *in, struct lm_thrift_field field,
                                    struct lm_parquet_footer *footer, struct lm_error *err);
/* Says that the footer is damaged, and how. */
enum lm_code lm_parquet_damaged(struct lm_error *err, const char *how);
