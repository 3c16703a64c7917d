"""Translate a live Gymnasium environment into machine code, or refuse.

The environment's own `reset` and `step` are run by a small interpreter. What is known already
(settings, strings, classes) is worked out on the spot and leaves no trace. What is known only
during training (the action, the state, random draws) leaves LLVM instructions. What is not
modelled becomes Unknown, and is refused only if a result needs it.

From the bottom up:

    Reading        source, copying, lifting (real objects to values and back)
    Values         values, trace (the interpreter's state), registers, scalars, arithmetic, memory
    Emitting       emitting (LLVM text), journal (entry points), machine, sockets (for numba)
    Control flow   flow (branches, exceptions), merging, slots (what outlives a step), loops
    Data           arrays, sequences, pools, mappings, indexing, iteration, operators, attributes
    Syntax         scopes, expressions, statements, calls
    Libraries      models/: a new function is a few lines in one of its files; see models/table
    The whole      program (repeats until the state's layout settles), compile
    Verifying      verifying, restoring (a compiled state to real objects), sandbox
"""
