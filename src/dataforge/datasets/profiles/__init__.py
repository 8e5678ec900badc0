"""One profile per known dataset, with all that is particular to it. `registry` lists them."""
