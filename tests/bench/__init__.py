"""The benchmark: lakemount beside its peers. See docs/internals/performance.md."""
