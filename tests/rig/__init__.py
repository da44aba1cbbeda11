"""Real servers, proxies and mounts for the tests and the benchmark. See docs/internals/testing.md."""
