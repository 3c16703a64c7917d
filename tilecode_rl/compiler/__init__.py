"""Translate a live Gymnasium environment into machine code, or refuse.

This is a partial evaluator. The environment's own `reset` and `step` are run by a small
interpreter. What is known already (settings, strings, classes) is worked out on the spot. What is
known only during training (the action, the state, random draws) leaves LLVM instructions. What is
not modelled becomes Unknown, and is refused only if a result needs it.

Each of these imports only from those below it. docs/compiler.md follows one class through them.

    compile.py, translation.py   `compile_env`, and the stages in order
    verification/                compare the machine code with the real environment
    frontend/                    read source, and interpret its syntax
    library/                     what the functions of Python, NumPy and others mean
    operations/                  Python's operations on arrays, containers and objects
    values/                      symbolic values, control flow, and what is kept in memory
    backend/                     LLVM's text, machine code, and the training loop's way in
    objects.py, errors.py        the user's real objects; locations in their source
"""
