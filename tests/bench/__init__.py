"""The benchmark: lakemount beside its peers. See docs/performance.md."""
