"""The joint graphical lasso under any edge penalty. It minimises, over positive definite Ω_1..Ω_K,

    Σ_k w_k [tr(S_k Ω_k) − log det Ω_k] + Σ_{i≠j} (l1_ij ‖Ω_ij‖₁ + φ(Ω_ij))

and adds Σ_j φ(Ω_jj) when the diagonal is fused. Ω_ij is the K-vector of entry (i, j).
"""
