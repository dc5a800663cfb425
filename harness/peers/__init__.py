"""Real XLA and real LLVM as implementations: their adapters, how to build those, and where they are known to differ."""
