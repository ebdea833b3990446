"""Sums a node's gradients by feature and bin, from each kind of page.

`quantise` turns gradients into integers, and `lanes` lays a histogram out. `rows.Rows` is what
every storage provides: `bytes` for the usual byte a cell, `wide` for 16-bit cells, `packed` for
sparse rows.
"""
