"""Translate a live Gymnasium environment into machine code, or refuse.

The environment's own `reset` and `step` are run by a small interpreter. What is known already
(settings, strings, classes) is worked out on the spot and leaves no trace. What is known only
during training (the action, the state, random draws) leaves LLVM instructions.

    source       finds a function's syntax tree
    values       what the interpreter computes with
    emitting     LLVM text
    flow         branches, joins and exceptions
    scalars      Python's and NumPy's arithmetic
    slots        values that outlive a step or a turn of a loop
    loops, arrays, containers, objects, expressions, statements
                 the language
    models/      the libraries: a new function is a few lines in one of these files
    program      runs all that until the state's layout settles
    machine, journal
                 machine code, and the record of what it did
    verifying    compares it with the real environment
"""
