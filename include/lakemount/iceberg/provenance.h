/* What our snapshots record in their summaries, and our tables in their properties. */
#pragma once

#define LM_SUMMARY_FORMAT "lakemount.format"     /* "1": the version of these keys */
#define LM_SUMMARY_STAGE_ID "lakemount.stage-id" /* settles an unknown outcome */
#define LM_SUMMARY_STAGE "lakemount.stage"
#define LM_SUMMARY_MODE "lakemount.mode" /* replace, append, partitions, update or restore */
#define LM_SUMMARY_RESTORED "lakemount.restored-from" /* a snapshot id */
#define LM_SUMMARY_USER "lakemount.user"
#define LM_SUMMARY_HOST "lakemount.host"
#define LM_SUMMARY_MESSAGE "lakemount.message"
#define LM_SUMMARY_CODE "lakemount.code"
#define LM_SUMMARY_INPUTS "lakemount.inputs"     /* a JSON array of "DATASET@ID" and URIs */
#define LM_SUMMARY_CONTRACT "lakemount.contract" /* see contract/history.h */
/* The directory of the objects that it added, "lm1-<mtime>-<upload>/": see lm_published_key. */
#define LM_SUMMARY_UPLOAD "lakemount.upload"
/* A JSON array with the "name", "size", "sha256" and "rows" of each file that was converted. */
#define LM_SUMMARY_SOURCES "lakemount.sources"
/* How the stored columns of the files that it added differ from its schema, as a phrase. */
#define LM_SUMMARY_STORED_COLUMNS "lakemount.stored-columns"
/* A file set's totals; Iceberg's own describe the list. */
#define LM_SUMMARY_FILES "lakemount.total-files"
#define LM_SUMMARY_BYTES "lakemount.total-bytes"

#define LM_PROPERTY_FILESET "lakemount.fileset" /* "1": the version of the list's format */
/* "CHILD=ANCESTOR,...": for each snapshot whose parent has expired, its nearest retained ancestor.
 * Another form would take another key. */
#define LM_PROPERTY_ANCESTORS "lakemount.ancestors"

/* Starts the name of the tag on a snapshot from which a table's files were restored; its id
 * follows. The tag is needed until every snapshot that removed those files has expired. */
#define LM_RESTORE_TAG_PREFIX "restored-from-"

/* The mode of a compaction, which also records the mode of the publish before it, if any. */
#define LM_MODE_COMPACT "compact"
#define LM_COMPACTED_PREFIX "compact-" /* starts the name of each file that it writes */
#define LM_SUMMARY_MODE_BEFORE "lakemount.mode-before"
