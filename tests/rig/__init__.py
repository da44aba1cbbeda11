"""Real servers, proxies and mounts for tests and benchmarks. See docs/internals/testing.md."""
