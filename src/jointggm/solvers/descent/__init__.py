"""Block descent over K-vectors, generic in the edge penalty.

With x_k the unknowns of group k, and x_i the K-vector of unknown i, it minimises

    Σ_k (gain_k x_k' A_k x_k / 2 + weight_k b_k' x_k) + Σ_i (l1_i ‖x_i‖₁ + φ(x_i))

on a working set of the i, and finds the others that should join it.
"""
