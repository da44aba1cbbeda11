#pragma once

#include "cache/readahead/file_scan.h"
#include "lakemount/cache/cache.h"

struct lm_cache {
    struct lm_block_cache *blocks;
    struct lm_file_scans *scans;
};
