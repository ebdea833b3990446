"""Kernels that move rows to their child nodes, and list those whose histograms are built next.

`route` decides a row's side and `lists` records it, for plain cells in `rows` and sparse in
`packed`.
"""
