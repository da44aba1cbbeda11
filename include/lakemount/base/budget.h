/* The mount's one memory budget. Metadata takes what it needs, and data blocks get the rest. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

struct lm_budget {
    int64_t limit;            /* memory= */
    _Atomic int64_t metadata; /* held by tables, manifests, trees and inodes */
};
