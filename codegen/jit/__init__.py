"""The JIT compiles C, caches the library, and loads it into this process."""
