"""Corruptions, in suites.

`suite` says what a suite's table holds, `suites` finds one by name, and `corruptor` draws and renders its variants.
`geirhos/` and `imagenet_c/` each hold a `table` and the functions that it names. Tables import neither NumPy nor
PyTorch, so that a command can be checked and planned without them.
"""
