"""The back end: LLVM text, machine code, and the training loop's way into it."""
